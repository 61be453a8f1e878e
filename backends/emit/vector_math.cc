#include "weft/backends/emit/vector_math.h"

#include <limits>
#include <numbers>

namespace weft {
namespace {

using mlir::Value;
using enum Relation;

constexpr double kInfinity = std::numeric_limits<double>::infinity();
constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();
constexpr int kMantissaBits = 23;
constexpr int kExponentBias = 127;
// Adding this rounds a small float to an integer, and leaves that integer in the low bits.
constexpr double kRoundingShift = 0x1.8p23;
constexpr int32_t kRoundingShiftBits = 0x4b400000;
// Constants as sums of floats, so that subtracting a multiple loses nothing.
constexpr double kLn2[] = {0x1.62e43p-1, -0x1.05c61p-29};
constexpr double kPi[] = {0x1.921fb6p+1, -0x1.777a5cp-24, -0x1.ee59dap-49};

// Coefficients from the constant term up.
Value polynomial(CodeBuilder& b, Value x, llvm::ArrayRef<double> coefficients) {
  Value sum = b.like(x, coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = b.fma(sum, x, coefficient);
  return sum;
}

Value bits_of(CodeBuilder& b, Value x) { return b.bitcast(x, b.integer_type(32)); }
Value from_bits(CodeBuilder& b, Value bits) { return b.bitcast(bits, b.float_type(32)); }

Value power_of_two(CodeBuilder& b, Value n) {
  return from_bits(b, b.shift_left(b.add(n, kExponentBias), kMantissaBits));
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

// exp(x) = 2^n (1 + fraction).
struct Exponential {
  Value n, fraction;
};

Exponential split_exponential(CodeBuilder& b, Value x) {
  const Value shifted = b.fma(x, std::numbers::log2e, kRoundingShift);
  const Value r = subtract_multiple(b, x, b.sub(shifted, kRoundingShift), kLn2);
  const Value tail =
      polynomial(b, r, {0.49999997, 0.166665435, 0.0416672006, 0.00836653821, 0.00138825178});
  return {b.sub(bits_of(b, shifted), kRoundingShiftBits), b.fma(b.mul(r, r), tail, r)};
}

Value exp(CodeBuilder& b, Value x) {
  const auto [n, fraction] = split_exponential(b, clamp(b, x, -89, 89));
  // In two factors, since 2^n itself may not be a normal number when the result is.
  const Value half = b.shift_right(n, 1, Sign::is_signed);
  const Value first = power_of_two(b, half);
  return b.mul(b.fma(fraction, first, first), power_of_two(b, b.sub(n, half)));
}

Value expm1(CodeBuilder& b, Value x) {
  const auto [n, fraction] = split_exponential(b, clamp(b, x, -30, 89));
  const Value half_scale = power_of_two(b, b.sub(n, 1));
  const Value result = b.mul(b.fma(half_scale, fraction, b.sub(half_scale, 0.5)), 2);
  return b.select(b.compare(b.unary(Unary::abs, x), lt, 0x1p-25), x, result);
}

Value log(CodeBuilder& b, Value x) {
  // x = 2^n (1 + f), with 1 + f between the square roots of a half and of two.
  constexpr int32_t kSqrtHalfBits = 0x3f3504f3;
  const Value bits = bits_of(b, x);
  const Value exponent = b.shift_right(b.sub(bits, kSqrtHalfBits), kMantissaBits, Sign::is_signed);
  const Value f = b.sub(from_bits(b, b.sub(bits, b.shift_left(exponent, kMantissaBits))), 1);
  const Value tail = polynomial(b, f,
                                {-0.5, 0.333333313, -0.250008196, 0.200012267, -0.166233569,
                                 0.142017588, -0.131601825, 0.12761575, -0.0763449296});
  const Value n = b.convert(exponent, b.float_type(32));
  Value result = b.fma(n, kLn2[0], b.fma(n, kLn2[1], b.fma(b.mul(f, f), tail, f)));
  result = b.select(b.compare(x, eq, kInfinity), x, result);
  result = b.select(b.compare(x, gt, 0), result, kNaN);
  return b.select(b.compare(x, eq, 0), -kInfinity, result);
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
  return saturating_rational(b, x, 8.7,
                             {1, 0.13403216, 0.00352193904, 2.10437665e-05, 1.39620884e-08},
                             {1, 0.467365414, 0.025977226, 0.00033287573, 8.02389707e-07});
}

Value erf(CodeBuilder& b, Value x) {
  return saturating_rational(
      b, x, 3.84,
      {1.12837923, 0.187112108, 0.0523872226, 0.00364286406, 0.000285452697, 2.12103714e-06},
      {1, 0.499156833, 0.112814434, 0.0147229638, 0.00113881007, 3.88512344e-05});
}

// sin(x + phase * pi), for a phase of 0 or a half.
Value sinusoid(CodeBuilder& b, Value x, double phase, llvm::StringRef libm_name) {
  // Three floats of pi are enough below this. Each lane's result depends on its own argument alone.
  constexpr double kLargestReducible = 1e5;
  const Value shifted = phase == 0 ? b.fma(x, std::numbers::inv_pi, kRoundingShift)
                                   : b.add(b.fma(x, std::numbers::inv_pi, phase), kRoundingShift);
  Value turns = b.sub(shifted, kRoundingShift);
  if (phase != 0) turns = b.sub(turns, phase);
  const Value r = subtract_multiple(b, x, turns, kPi);
  const Value square = b.mul(r, r);
  // Estrin's scheme: in a scalar loop, the latency of this chain is the time of a step.
  const Value tail =
      b.fma(polynomial(b, square, {-0.000198080117, 2.60210322e-06}), b.mul(square, square),
            polynomial(b, square, {-0.166666582, 0.00833304599}));
  const Value signed_r =
      from_bits(b, b.bit_xor(bits_of(b, r), b.shift_left(bits_of(b, shifted), 31)));
  Value result = b.fma(b.mul(signed_r, square), tail, signed_r);

  const Value size = b.unary(Unary::abs, x);
  Value is_special = b.compare(size, gt, kLargestReducible);
  if (phase == 0) {  // The reduction loses the sign of -0.
    const Value is_zero = b.compare(size, eq, 0);
    if (width_of(x) > 1) result = b.select(is_zero, x, result);
    if (width_of(x) == 1) is_special = b.bit_or(is_special, is_zero);
  }
  return b.if_else(
      b.any(is_special), x.getType(),
      [&]() -> Values { return {b.select(is_special, b.call_per_lane(libm_name, x), result)}; },
      [&]() -> Values { return {result}; })[0];
}

Value sin(CodeBuilder& b, Value x) { return sinusoid(b, x, 0, "sinf"); }
Value cos(CodeBuilder& b, Value x) { return sinusoid(b, x, 0.5, "cosf"); }

constexpr std::pair<llvm::StringLiteral, Value (*)(CodeBuilder&, Value)> kPolynomials[] = {
    {"cos", cos}, {"erf", erf},     {"exp", exp}, {"expm1", expm1},
    {"log", log}, {"log1p", log1p}, {"sin", sin}, {"tanh", tanh}};

}  // namespace

Value emit_vector_math(CodeBuilder& b, llvm::StringRef name, mlir::ValueRange arguments) {
  if (scalar_type_of(arguments[0]).isF64()) return b.call_per_lane(name, arguments);
  for (const auto& [known, emit] : kPolynomials) {
    if (name == known) return emit(b, arguments[0]);
  }
  return b.call_per_lane((name + "f").str(), arguments);
}

}  // namespace weft
