#include "weft/backends/emit/vector_math.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

namespace weft {
namespace {

using mlir::Value;
using enum Relation;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

using Numbers = std::vector<double>;

struct Format {
  int bits, mantissa_bits;
  Numbers ln2;       // As a sum of floats, so that subtracting a multiple loses nothing.
  double exp_limit;  // Past it, exp is zero or infinite.
  Numbers exp_tail;  // (exp(r) - 1 - r) / r^2, for |r| < ln(2) / 2.

  int64_t bias() const { return (int64_t{1} << (bits - mantissa_bits - 2)) - 1; }
  // Adding this rounds a small float to an integer, and leaves that integer in the low bits.
  double rounding_shift() const { return std::ldexp(1.5, mantissa_bits); }
};

Numbers series(int count, llvm::function_ref<double(int i)> term) {
  Numbers terms(count);
  for (int i = 0; i < count; ++i) terms[i] = term(i);
  return terms;
}

double factorial(int n) { return n == 0 ? 1 : n * factorial(n - 1); }

bool is_f64(Value x) { return scalar_type_of(x).isF64(); }

const Format& format_of(Value x) {
  static const Format kF32{
      .bits = 32,
      .mantissa_bits = 23,
      .ln2 = {0x1.62e43p-1, -0x1.05c61p-29},
      .exp_limit = 89,
      .exp_tail = {0.49999997, 0.166665435, 0.0416672006, 0.00836653821, 0.00138825178}};
  static const Format kF64{.bits = 64,
                           .mantissa_bits = 52,
                           .ln2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56},
                           .exp_limit = 746,
                           .exp_tail = series(12, [](int i) { return 1 / factorial(i + 2); })};
  return scalar_type_of(x).getIntOrFloatBitWidth() == 64 ? kF64 : kF32;
}

// Coefficients from the constant term up.
Value polynomial(CodeBuilder& b, Value x, llvm::ArrayRef<double> coefficients) {
  Value sum = b.like(x, coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = b.fma(sum, x, coefficient);
  return sum;
}

// The same by Estrin's scheme. In a scalar loop, the latency of this chain is the time of a step.
Value shallow_polynomial(CodeBuilder& b, Value x, llvm::ArrayRef<double> coefficients) {
  Values terms = llvm::map_to_vector(coefficients, [&](double c) { return b.like(x, c); });
  for (; terms.size() > 1; x = b.mul(x, x)) {
    Values pairs;
    for (size_t i = 0; i < terms.size(); i += 2)
      pairs.push_back(i + 1 < terms.size() ? b.fma(terms[i + 1], x, terms[i]) : terms[i]);
    terms = pairs;
  }
  return terms[0];
}

Value bits_of(CodeBuilder& b, Value x) { return b.bitcast(x, b.integer_type(format_of(x).bits)); }
Value from_bits(CodeBuilder& b, Value x) { return b.bitcast(x, b.float_type(format_of(x).bits)); }

Value power_of_two(CodeBuilder& b, Value n) {
  const Format& format = format_of(n);
  return from_bits(b, b.shift_left(b.add(n, format.bias()), format.mantissa_bits));
}

// NaN passes through. Each line is one instruction on x86.
Value clamp(CodeBuilder& b, Value x, double low, double high) {
  x = b.select(b.compare(x, gt, high), high, x);
  return b.select(b.compare(x, lt, low), low, x);
}

Value subtract_multiple(CodeBuilder& b, Value x, Value times, llvm::ArrayRef<double> parts) {
  for (double part : parts) x = b.fma(times, -part, x);
  return x;
}

Value call_libm(CodeBuilder& b, llvm::StringRef name, mlir::ValueRange arguments) {
  return b.call_per_lane(is_f64(arguments[0]) ? name.str() : (name + "f").str(), arguments);
}

// Each lane's result depends on its own arguments alone.
Value unless_special(CodeBuilder& b, Value result, Value is_special, llvm::StringRef libm_name,
                     mlir::ValueRange arguments) {
  return b.if_else(
      b.any(is_special), result.getType(),
      [&]() -> Values {
        return {b.select(is_special, call_libm(b, libm_name, arguments), result)};
      },
      [&]() -> Values { return {result}; })[0];
}

// exp(x) = 2^n (1 + fraction).
struct Exponential {
  Value n, fraction;
};

// exp(r) - 1, for |r| < ln(2) / 2.
Value small_expm1(CodeBuilder& b, Value r) {
  const Value tail = (is_f64(r) ? shallow_polynomial : polynomial)(b, r, format_of(r).exp_tail);
  return b.fma(b.mul(r, r), tail, r);
}

Exponential split_exponential(CodeBuilder& b, Value x) {
  const Format& format = format_of(x);
  const Value shift = b.like(x, format.rounding_shift());
  const Value shifted = b.fma(x, std::numbers::log2e, shift);
  const Value r = subtract_multiple(b, x, b.sub(shifted, shift), format.ln2);
  return {b.sub(bits_of(b, shifted), bits_of(b, shift)), small_expm1(b, r)};
}

// In two factors, since 2^n itself may not be a normal number when the result is.
Value join(CodeBuilder& b, const Exponential& parts) {
  const Value half = b.shift_right(parts.n, 1, Sign::is_signed);
  const Value first = power_of_two(b, half);
  return b.mul(b.fma(parts.fraction, first, first), power_of_two(b, b.sub(parts.n, half)));
}

Value exp(CodeBuilder& b, Value x) {
  const double limit = format_of(x).exp_limit;
  return join(b, split_exponential(b, clamp(b, x, -limit, limit)));
}

// A whole x gives an exact power of two.
Value exp2(CodeBuilder& b, Value x) {
  const Format& format = format_of(x);
  const double limit = format.exp_limit * std::numbers::log2e;
  x = clamp(b, x, -limit, limit);
  const Value shift = b.like(x, format.rounding_shift()), shifted = b.add(x, shift);
  const Value rest = b.sub(x, b.sub(shifted, shift));
  const Value r = b.fma(rest, format.ln2[0], b.mul(rest, format.ln2[1]));
  return join(b, {b.sub(bits_of(b, shifted), bits_of(b, shift)), small_expm1(b, r)});
}

Value expm1(CodeBuilder& b, Value x) {
  const Format& format = format_of(x);
  const auto [n, fraction] = split_exponential(b, clamp(b, x, -40, is_f64(x) ? 710 : 89));
  const Value half_scale = power_of_two(b, b.sub(n, 1));
  const Value result = b.mul(b.fma(half_scale, fraction, b.sub(half_scale, 0.5)), 2);
  const double negligible = std::ldexp(0.25, -format.mantissa_bits);
  return b.select(b.compare(b.unary(Unary::abs, x), lt, negligible), x, result);
}

// log(1 + f), for 1 + f between the square roots of a half and of two.
Value log_near_one(CodeBuilder& b, Value f) {
  if (!is_f64(f)) {
    const Value tail = polynomial(b, f,
                                  {-0.5, 0.333333313, -0.250008196, 0.200012267, -0.166233569,
                                   0.142017588, -0.131601825, 0.12761575, -0.0763449296});
    return b.fma(b.mul(f, f), tail, f);
  }
  // 2 atanh(s), with f - s f for its first term, 2 s.
  const Value s = b.div(f, b.add(f, 2)), square = b.mul(s, s);
  const Value tail =
      shallow_polynomial(b, square, series(10, [](int i) { return 2. / (2 * i + 3); }));
  return b.fma(s, b.fma(square, tail, b.unary(Unary::negate, f)), f);
}

// With x = 2^n (1 + f), `combine` makes the result from n and log(1 + f).
Value logarithm(CodeBuilder& b, Value x, llvm::function_ref<Value(Value n, Value rest)> combine) {
  const Format& format = format_of(x);
  // A GPU keeps the denormals of f64.
  const Value scale = is_f64(x) ? b.compare(x, lt, 0x1p-1000) : Value();
  const Value bits = bits_of(b, scale ? b.select(scale, b.mul(x, 0x1p64), x) : x);
  const Value exponent = b.shift_right(b.sub(bits, bits_of(b, b.like(x, std::numbers::sqrt2 / 2))),
                                       format.mantissa_bits, Sign::is_signed);
  const Value f = b.sub(from_bits(b, b.sub(bits, b.shift_left(exponent, format.mantissa_bits))), 1);
  Value n = b.convert(b.convert(exponent, b.integer_type(32)), scalar_type_of(x));
  if (scale) n = b.select(scale, b.sub(n, 64), n);
  Value result = combine(n, log_near_one(b, f));
  result = b.select(b.compare(x, eq, kInfinity), x, result);
  result = b.select(b.compare(x, gt, 0), result, kNaN);
  return b.select(b.compare(x, eq, 0), -kInfinity, result);
}

Value log(CodeBuilder& b, Value x) {
  const Numbers& ln2 = format_of(x).ln2;
  return logarithm(b, x,
                   [&](Value n, Value rest) { return b.fma(n, ln2[0], b.fma(n, ln2[1], rest)); });
}

// A power of two gives its exact exponent.
Value log2(CodeBuilder& b, Value x) {
  return logarithm(b, x, [&](Value n, Value rest) { return b.fma(rest, std::numbers::log2e, n); });
}

Value log1p(CodeBuilder& b, Value x) {
  const Value sum = b.add(x, 1);
  // What rounding the sum lost, times the logarithm's slope. It is NaN where the result is
  // infinite.
  const Value lost = b.div(b.sub(x, b.sub(sum, 1)), sum);
  const Value result = b.add(log(b, sum), b.select(b.compare(lost, eq, lost), lost, 0));
  return b.select(b.compare(sum, eq, 1), x, result);
}

// x P(x^2) / Q(x^2), which reaches 1 at `limit`.
Value saturating_rational(CodeBuilder& b, Value x, double limit, llvm::ArrayRef<double> numerator,
                          llvm::ArrayRef<double> denominator) {
  const Value square = b.mul(x, x);
  const Value ratio =
      b.div(b.mul(x, polynomial(b, square, numerator)), polynomial(b, square, denominator));
  return b.select(b.compare(square, gt, limit * limit), b.copy_sign(1, x), clamp(b, ratio, -1, 1));
}

Value tanh(CodeBuilder& b, Value x) {
  if (is_f64(x)) {
    const Value e = expm1(b, b.mul(clamp(b, b.unary(Unary::abs, x), 0, 20), 2));
    return b.copy_sign(b.div(e, b.add(e, 2)), x);
  }
  return saturating_rational(b, x, 8.7,
                             {1, 0.13403216, 0.00352193904, 2.10437665e-05, 1.39620884e-08},
                             {1, 0.467365414, 0.025977226, 0.00033287573, 8.02389707e-07});
}

Value erf(CodeBuilder& b, Value x) {
  if (is_f64(x)) return call_libm(b, "erf", x);
  return saturating_rational(
      b, x, 3.84,
      {1.12837923, 0.187112108, 0.0523872226, 0.00364286406, 0.000285452697, 2.12103714e-06},
      {1, 0.499156833, 0.112814434, 0.0147229638, 0.00113881007, 3.88512344e-05});
}

// sin(x + phase * pi), by one polynomial over half a turn.
Value sinusoid_f32(CodeBuilder& b, Value x, double phase) {
  const double shift = format_of(x).rounding_shift();
  const Value shifted = phase == 0 ? b.fma(x, std::numbers::inv_pi, shift)
                                   : b.add(b.fma(x, std::numbers::inv_pi, phase), shift);
  Value turns = b.sub(shifted, shift);
  if (phase != 0) turns = b.sub(turns, phase);
  const Value r = subtract_multiple(b, x, turns, {0x1.921fb6p+1, -0x1.777a5cp-24, -0x1.ee59dap-49});
  const Value square = b.mul(r, r);
  // Rounded so that the peak is exactly 1, and no float near it gives more.
  const Value tail =
      shallow_polynomial(b, square, {-0.166666582, 0.00833303668, -0.000198074296, 2.60051161e-06});
  const Value signed_r =
      from_bits(b, b.bit_xor(bits_of(b, r), b.shift_left(bits_of(b, shifted), 31)));
  return b.fma(b.mul(signed_r, square), tail, signed_r);
}

// The same by the sine or the cosine over a quarter of a turn, which is more exact near the peaks.
Value sinusoid_f64(CodeBuilder& b, Value x, double phase) {
  const double shift = format_of(x).rounding_shift();
  const Value shifted = b.fma(x, 2 * std::numbers::inv_pi, shift);
  const Value r =
      subtract_multiple(b, x, b.sub(shifted, shift),
                        {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110});
  const Value square = b.mul(r, r);
  const auto add_tail = [&](Value head, int power) {
    const Numbers tail =
        series(8, [&](int i) { return (i % 2 ? 1 : -1) / factorial(power + 2 * i); });
    return b.fma(b.mul(head, square), shallow_polynomial(b, square, tail), head);
  };
  const Value sine = add_tail(r, 3), cosine = add_tail(b.like(x, 1), 2);
  const Value quarter = b.add(bits_of(b, shifted), phase == 0 ? 0 : 1);
  const Value result = b.select(b.compare(b.bit_and(quarter, 1), eq, 0), sine, cosine);
  return from_bits(b, b.bit_xor(bits_of(b, result), b.shift_left(b.bit_and(quarter, 2), 62)));
}

// For a phase of 0 or a half.
Value sinusoid(CodeBuilder& b, Value x, double phase, llvm::StringRef libm_name) {
  constexpr double kLargestReducible = 1e5;  // Three floats of pi are enough below this.
  Value result = (is_f64(x) ? sinusoid_f64 : sinusoid_f32)(b, x, phase);
  const Value size = b.unary(Unary::abs, x);
  Value is_special = b.compare(size, gt, kLargestReducible);
  if (phase == 0) {  // The reduction loses the sign of -0.
    const Value is_zero = b.compare(size, eq, 0);
    if (width_of(x) > 1) result = b.select(is_zero, x, result);
    if (width_of(x) == 1) is_special = b.bit_or(is_special, is_zero);
  }
  return unless_special(b, result, is_special, libm_name, x);
}

Value sin(CodeBuilder& b, Value x) { return sinusoid(b, x, 0, "sin"); }
Value cos(CodeBuilder& b, Value x) { return sinusoid(b, x, 0.5, "cos"); }

// f64 has bits to spare for the error of log, which y multiplies.
Value pow_f32(CodeBuilder& b, Value x, Value y) {
  const int64_t width = std::max(width_of(x), width_of(y));
  const auto wide = [&](Value v) { return b.splat(b.convert(v, b.float_type(64)), width); };
  const Value exponent = b.mul(wide(y), log(b, wide(x)));
  const Value is_special = b.compare(b.sub(exponent, exponent), ne, 0);
  return unless_special(b, b.convert(exp(b, exponent), b.float_type(32)), is_special, "pow",
                        {x, y});
}

constexpr std::pair<llvm::StringLiteral, Value (*)(CodeBuilder&, Value)> kPolynomials[] = {
    {"cos", cos}, {"erf", erf},     {"exp", exp},   {"exp2", exp2}, {"expm1", expm1},
    {"log", log}, {"log1p", log1p}, {"log2", log2}, {"sin", sin},   {"tanh", tanh}};

}  // namespace

Value emit_vector_math(CodeBuilder& b, llvm::StringRef name, mlir::ValueRange arguments) {
  for (const auto& [known, emit] : kPolynomials) {
    if (name == known) return emit(b, arguments[0]);
  }
  if (name == "pow" && !is_f64(arguments[0])) return pow_f32(b, arguments[0], arguments[1]);
  return call_libm(b, name, arguments);
}

}  // namespace weft
