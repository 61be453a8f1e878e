#include "weft/backends/emit/powers.h"

#include <numbers>

namespace weft::vector_math {
namespace {

// The series of 2 atanh(s) / s in s^2, from its term number `first`.
Numbers atanh_series(int first, int count) {
  return series(count, [&](int i) { return 2. / (2 * (first + i) + 1); });
}

// The whole number that is nearest to x times `factor`, as a float and as an integer.
std::pair<Real, Value> nearest_whole(CodeBuilder& b, Real x, double factor) {
  const Real shift = x.with(format_of(x).rounding_shift()), shifted = fma(x, factor, shift);
  return {shifted - shift, b.sub(bits_of(b, shifted), bits_of(b, shift))};
}

// f64 has bits to spare for the error of the logarithm, which y multiplies.
Value positive_power_f32(CodeBuilder& b, Value x, Value y) {
  constexpr double kLimit = 110;
  const auto wide = [&](Value v) { return Real(b, b.convert(v, b.float_type(64))); };
  const Logarithm parts = split_logarithm(b, x);
  const Real f = wide(parts.f), s = f / (f + 2);
  const Real log = fma(wide(finish_logarithm(b, x, parts.n)), std::numbers::ln2,
                       s * (s * s).polynomial(atanh_series(0, 7)));
  const Real exponent(b, clamp(b, log * wide(y), -kLimit, kLimit));
  const auto [whole, n] = nearest_whole(b, exponent, std::numbers::log2e);
  const Real r = fma(whole, -std::numbers::ln2, exponent);
  const Real power = r.polynomial(series(9, [](int i) { return 1 / factorial(i); }));
  return b.convert(power * power_of_two(b, n), b.float_type(32));
}

// Its product with any exponent of an f64 is exact.
constexpr double kLn2High = 0x1.62e42fefa38p-1, kLn2Low = 0x1.ef35793c7673p-45;

// To 65 bits.
Pair precise_log(CodeBuilder& b, Value x) {
  constexpr double kTwoThirds = 2. / 3, kTwoThirdsLow = 0x1.5555555555555p-55;
  const Logarithm parts = split_logarithm(b, x);
  const Real n(b, parts.n), f(b, parts.f);
  const Pair s = Pair{f, f.with(-0.0)} / Pair::quick_sum(f.with(2), f), square = s * s;
  const Real tail = square.high * square.high.polynomial(atanh_series(2, 11));
  const Pair rest =
      square * s * Pair::quick_sum(f.with(kTwoThirds), tail).plus_little(kTwoThirdsLow);
  const Pair near_one = Pair::quick_sum(s.high * 2, rest.high).plus_little(fma(s.low, 2, rest.low));
  const Pair log =
      Pair::quick_sum(n * kLn2High, near_one.high).plus_little(fma(n, kLn2Low, near_one.low));
  return {n.with(finish_logarithm(b, x, log.high)), log.low};
}

Value positive_power_f64(CodeBuilder& b, Value x, Value y) {
  const double limit = format_of(x).exp_limit;
  const Pair log = precise_log(b, x), product = Pair::product(log.high, Real(b, y));
  const Real high(b, clamp(b, product.high, -limit, limit));
  const Real low = select(abs(high) < limit, fma(log.low, y, product.low), 0);
  const auto [whole, n] = nearest_whole(b, high, std::numbers::log2e);
  const Pair r = Pair::sum(fma(whole, -kLn2High, high), fma(whole, -kLn2Low, low));

  const Pair second = Pair::product(r.high * 0.5, r.high);
  const Real tail = r.high.polynomial(series(12, [](int i) { return 2 / factorial(i + 3); }));
  const Pair fraction = Pair::quick_sum(r.high, second.high);
  const Pair power = Pair::quick_sum(high.with(1), fraction.high);
  const Real little =
      fma(second.high * r.high, tail, fma(r.low, power.high, fraction.low + second.low));
  // In two factors, since 2^n itself may not be a normal number when the result is.
  const Value half = b.shift_right(n, 1, Sign::is_signed);
  return power.plus_little(little).rounded() * power_of_two(b, half) *
         power_of_two(b, b.sub(n, half));
}

}  // namespace

Value pow(CodeBuilder& b, Value x, Value y) {
  const Real base(b, x), exponent(b, y), size = abs(base);
  const auto is_whole = [&](Real v) { return v.equals(b.unary(Unary::round_even, v)); };
  Value power = (is_f64(x) ? positive_power_f64 : positive_power_f32)(b, size, y);
  power = b.select(b.bit_or(exponent.equals(0), size.equals(1)), 1, power);
  // An infinity counts as even.
  const Value is_odd = b.bit_xor(is_whole(exponent), is_whole(exponent * 0.5));
  power = b.select(b.bit_and(is_odd, abs(exponent) > 0.5), b.copy_sign(power, x), power);
  const Value is_negative = b.bit_and(base<0, base> - kInfinity);
  return b.select(is_negative, b.select(is_whole(exponent), power, kNaN), power);
}

// Iterates for the reciprocal of the root, which takes no division, from a guess at its bits.
Value cbrt(CodeBuilder& b, Value x) {
  const Format& format = format_of(x);
  const Real size = abs(Real(b, x));
  const int low_bits = format.bits - 32;
  const Value top =
      b.convert(b.shift_right(bits_of(b, size), low_bits, Sign::is_unsigned), b.integer_type(32));
  // Four thirds of the bits of 1, less what halves the error.
  const auto start = static_cast<int64_t>(
      std::ldexp((format.bias() - 0.05) * 4 / 3, format.mantissa_bits - low_bits));
  const Value guess =
      b.convert(b.sub(start, b.div(top, 3, Sign::is_unsigned)), b.integer_type(format.bits));
  Real inverse(b, from_bits(b, b.shift_left(guess, low_bits)));
  for (int step = 0; step < (is_f64(x) ? 2 : 1); ++step) {
    const Real error = fma(-(size * inverse), inverse * inverse, 1);
    inverse =
        fma(inverse * error, error.polynomial({1. / 3, 2. / 9, 14. / 81, 35. / 243}), inverse);
  }
  const Real root = size * inverse * inverse;
  const Pair square = Pair::product(root, root);
  const Real residual = fma(-square.low, root, fma(-square.high, root, size));
  const Value result = b.copy_sign(fma(residual * inverse, inverse * (1. / 3), root), x);
  // Below this, the residual underflows.
  const double least = std::ldexp(1, 2 * format.mantissa_bits - format.bias());
  const Value is_special = b.bit_or(b.bit_and(size < least, size > 0), size.equals(kInfinity));
  return unless_special(b, b.select(size.equals(0), b.copy_sign(0, x), result), is_special, "cbrt",
                        x);
}

}  // namespace weft::vector_math
