#include "weft/backends/emit/math_parts.h"

#include <numbers>

namespace weft::vector_math {

using enum Relation;

Numbers series(int count, llvm::function_ref<double(int i)> term) {
  Numbers terms(count);
  for (int i = 0; i < count; ++i) terms[i] = term(i);
  return terms;
}

double factorial(int n) { return n == 0 ? 1 : n * factorial(n - 1); }

const Format& format_of(Value x) {
  static const Format kF32{
      .bits = 32,
      .mantissa_bits = 23,
      .ln2 = {0x1.62e43p-1, -0x1.05c61p-29},
      .half_pi = {0x1.921fb6p+0, -0x1.777a5cp-25, -0x1.ee59dap-50},
      .exp_limit = 89,
      .exp_tail = {0.49999997, 0.166665435, 0.0416672006, 0.00836653821, 0.00138825178}};
  static const Format kF64{
      .bits = 64,
      .mantissa_bits = 52,
      .ln2 = {0x1.62e42fefa39efp-1, 0x1.abc9e3b39803fp-56},
      .half_pi = {0x1.921fb54442d18p+0, 0x1.1a62633145c07p-54, -0x1.f1976b7ed8fbcp-110},
      .exp_limit = 746,
      .exp_tail = series(12, [](int i) { return 1 / factorial(i + 2); })};
  return scalar_type_of(x).getIntOrFloatBitWidth() == 64 ? kF64 : kF32;
}

Value polynomial(CodeBuilder& b, Value x, llvm::ArrayRef<double> coefficients) {
  Value sum = b.like(x, coefficients.back());
  for (double coefficient : llvm::reverse(coefficients.drop_back()))
    sum = b.fma(sum, x, coefficient);
  return sum;
}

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

// Each line is one instruction on x86.
Value clamp(CodeBuilder& b, Value x, double low, double high) {
  x = b.select(b.compare(x, gt, high), high, x);
  return b.select(b.compare(x, lt, low), low, x);
}

Value subtract_multiple(CodeBuilder& b, Value x, Value times, llvm::ArrayRef<double> parts) {
  for (double part : parts) x = b.fma(times, -part, x);
  return x;
}

Value unless_special(CodeBuilder& b, Value result, Value is_special, llvm::StringRef libm_name,
                     mlir::ValueRange arguments) {
  const std::string name = (libm_name + (is_f64(result) ? "" : "f")).str();
  return b.if_else(
      b.any(is_special), result.getType(),
      [&]() -> Values { return {b.select(is_special, b.call_per_lane(name, arguments), result)}; },
      [&]() -> Values { return {result}; })[0];
}

Logarithm split_logarithm(CodeBuilder& b, Value x) {
  const Format& format = format_of(x);
  // A GPU keeps the denormals of f64.
  const Value scale = is_f64(x) ? b.compare(x, lt, 0x1p-1000) : Value();
  const Value bits = bits_of(b, scale ? b.select(scale, b.mul(x, 0x1p64), x) : x);
  const Value exponent = b.shift_right(b.sub(bits, bits_of(b, b.like(x, std::numbers::sqrt2 / 2))),
                                       format.mantissa_bits, Sign::is_signed);
  const Value f = b.sub(from_bits(b, b.sub(bits, b.shift_left(exponent, format.mantissa_bits))), 1);
  const Value n = b.convert(b.convert(exponent, b.integer_type(32)), scalar_type_of(x));
  return {scale ? b.select(scale, b.sub(n, 64), n) : n, f};
}

Value finish_logarithm(CodeBuilder& b, Value x, Value result) {
  result = b.select(b.compare(x, eq, kInfinity), x, result);
  result = b.select(b.compare(x, gt, 0), result, kNaN);
  return b.select(b.compare(x, eq, 0), -kInfinity, result);
}

Pair Pair::quick_sum(Real x, Real y) {
  const Real high = x + y;
  return {high, (x - high) + y};
}

Pair Pair::sum(Real x, Real y) {
  const Real high = x + y, taken = high - x;
  return {high, (x - (high - taken)) + (y - taken)};
}

Pair Pair::product(Real x, Real y) {
  const Real high = x * y;
  return {high, fma(x, y, -high)};
}

Pair Pair::operator*(Pair y) const {
  const Pair most = product(high, y.high);
  return {most.high, fma(high, y.low, fma(low, y.high, most.low))};
}

Pair Pair::operator/(Pair y) const {
  const Real inverse = high.with(1) / y.high, quotient = high * inverse;
  return {quotient, fma(-quotient, y.low, fma(-quotient, y.high, high) + low) * inverse};
}

}  // namespace weft::vector_math
