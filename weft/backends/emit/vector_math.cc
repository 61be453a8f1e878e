#include "weft/backends/emit/vector_math.h"

#include <cmath>
#include <limits>
#include <numbers>
#include <vector>

#include "weft/backends/emit/powers.h"
#include "weft/backends/emit/trigonometry.h"
#include "weft/passes/expand/expand_coefficients.h"

namespace weft {
namespace vector_math {
namespace {

using enum Relation;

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

Value log(CodeBuilder& b, Value x) {
  const Numbers& ln2 = format_of(x).ln2;
  const auto [n, f] = split_logarithm(b, x);
  return finish_logarithm(b, x, b.fma(n, ln2[0], b.fma(n, ln2[1], log_near_one(b, f))));
}

// A power of two gives its exact exponent.
Value log2(CodeBuilder& b, Value x) {
  const auto [n, f] = split_logarithm(b, x);
  return finish_logarithm(b, x, b.fma(log_near_one(b, f), std::numbers::log2e, n));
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

Value erf_f64(CodeBuilder& b, Real x) {
  constexpr double kSlopeLessOne = 0.12837916709551257390, kLimit = 6;
  const auto evaluate = [&](const fits::Fit& fit, Real at) {
    return at.with(polynomial(b, at - fit.centre,
                              Numbers(fit.coefficients.rbegin(), fit.coefficients.rend())));
  };
  const Real square = x * x, size(b, clamp(b, abs(x), 0, kLimit));
  const Real near = fma(x, fma(square, evaluate(fits::kErfNear, square), kSlopeLessOne), x);
  const Value is_near = size < 1;
  const auto with_tail = [&]() -> Values {
    const Real log_of_rest = fma(-size, size, evaluate(fits::kErfTail, size));
    const auto [n, fraction] = split_exponential(b, log_of_rest);
    const Real scale(b, power_of_two(b, n)), far = fma(-scale, fraction, scale.with(1) - scale);
    return {select(is_near, near, b.copy_sign(far, x))};
  };
  return b.if_else(b.any(b.bit_xor(is_near, 1)), Value(x).getType(), with_tail,
                   [&] { return Values{near}; })[0];
}

Value erf(CodeBuilder& b, Value x) {
  if (is_f64(x)) return erf_f64(b, Real(b, x));
  return saturating_rational(
      b, x, 3.84,
      {1.12837923, 0.187112108, 0.0523872226, 0.00364286406, 0.000285452697, 2.12103714e-06},
      {1, 0.499156833, 0.112814434, 0.0147229638, 0.00113881007, 3.88512344e-05});
}

// Exact. The quotient is at most one too large, and the remainder then has the wrong sign.
Value fmod(CodeBuilder& b, Value x, Value y) {
  const Format& format = format_of(x);
  const Real size = abs(Real(b, x)), divisor = abs(Real(b, y));
  const Real quotient(b, b.unary(Unary::floor, size / divisor)),
      rest = fma(-quotient, divisor, size);
  const Value result = b.copy_sign(select(rest < 0, rest + divisor, rest), x);
  // Below this, a remainder may be a denormal.
  const double least = std::ldexp(4, format.mantissa_bits - format.bias());
  const Value is_plain = b.bit_and(quotient < std::ldexp(1, format.mantissa_bits),
                                   b.bit_and(divisor > least, divisor < kInfinity));
  return unless_special(b, result, b.bit_xor(is_plain, 1), "fmod", {x, y});
}

const llvm::StringMap<Value (*)(CodeBuilder&, Value)>& unary_functions() {
  static const llvm::StringMap<Value (*)(CodeBuilder&, Value)> table = {
      {"cbrt", cbrt}, {"cos", cos},     {"erf", erf}, {"exp", exp},
      {"exp2", exp2}, {"expm1", expm1}, {"log", log}, {"log1p", log1p},
      {"log2", log2}, {"sin", sin},     {"tan", tan}, {"tanh", tanh}};
  return table;
}

const llvm::StringMap<Value (*)(CodeBuilder&, Value, Value)>& binary_functions() {
  static const llvm::StringMap<Value (*)(CodeBuilder&, Value, Value)> table = {
      {"atan2", atan2}, {"fmod", fmod}, {"pow", pow}};
  return table;
}

}  // namespace
}  // namespace vector_math

mlir::Value emit_vector_math(CodeBuilder& b, llvm::StringRef name, mlir::ValueRange arguments) {
  if (arguments.size() == 1) return vector_math::unary_functions().at(name)(b, arguments[0]);
  const int64_t width = std::max(width_of(arguments[0]), width_of(arguments[1]));
  return vector_math::binary_functions().at(name)(b, b.splat(arguments[0], width),
                                                  b.splat(arguments[1], width));
}

}  // namespace weft
