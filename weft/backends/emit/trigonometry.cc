#include "weft/backends/emit/trigonometry.h"

#include <numbers>

namespace weft::vector_math {
namespace {

using enum Relation;

constexpr double kLargestReducible = 1e5;  // Three floats of pi are enough below this.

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
  const Value r = subtract_multiple(b, x, b.sub(shifted, shift), format_of(x).half_pi);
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

// An angle whose high part has bits to spare, so that sums and differences of them are exact.
Pair angle(Real like, long double radians) {
  const int bits = format_of(like).mantissa_bits - 2;
  const long double high = std::ldexp(std::round(std::ldexp(radians, bits)), -bits);
  return {like.with(static_cast<double>(high)), like.with(static_cast<double>(radians - high))};
}

Pair choose(Value p, Pair x, Pair y) {
  return {select(p, x.high, y.high), select(p, x.low, y.low)};
}

// tan and atan go from the nearest of the angles whose tangents are 0, 1/2 and 1. Products with
// those are exact, and what is left of the angle is within a quarter.
struct Anchor {
  Anchor(Real like, Value is_half, Value is_one)
      : tangent(select(is_one, like.with(1), select(is_half, like.with(0.5), 0))),
        radians(choose(is_one, angle(like, std::atan(1.0L)),
                       choose(is_half, angle(like, std::atan(0.5L)), angle(like, 0)))) {}

  Real tangent;
  Pair radians;
};

// (tan(x) - x) / x^3 in x^2, from tan' = 1 + tan^2.
Numbers tangent_series(int count) {
  Numbers terms = {1};
  for (int n = 1; n <= count; ++n) {
    double sum = 0;
    for (int i = 0; i < n; ++i) sum += terms[i] * terms[n - 1 - i];
    terms.push_back(sum / (2 * n + 1));
  }
  return {terms.begin() + 1, terms.end()};
}

}  // namespace

Value sin(CodeBuilder& b, Value x) { return sinusoid(b, x, 0, "sin"); }
Value cos(CodeBuilder& b, Value x) { return sinusoid(b, x, 0.5, "cos"); }

Value tan(CodeBuilder& b, Value x) {
  const Format& format = format_of(x);
  const Real size = abs(Real(b, x)),
             shifted = fma(size, 2 * std::numbers::inv_pi, format.rounding_shift());
  const Real quarters = shifted - format.rounding_shift();
  const Pair middle = Pair::product(quarters, size.with(-format.half_pi[1]));
  const Pair signed_r = Pair::quick_sum(fma(quarters, -format.half_pi[0], size), middle.high)
                            .plus_little(fma(quarters, -format.half_pi[2], middle.low));
  const Real sign(b, b.copy_sign(1, signed_r.high)), r = abs(signed_r.high);

  const Anchor anchor(r, r > 0.25, r > 0.63);
  const Real d = r - anchor.radians.high, little = fma(signed_r.low, sign, -anchor.radians.low);
  const Real square = d * d, tail = square.polynomial(tangent_series(is_f64(x) ? 11 : 5));
  const Pair t = Pair::quick_sum(d, fma(d * square, tail, fma(little, square, little)));
  const Pair sine = Pair::quick_sum(anchor.tangent, t.high).plus_little(t.low);
  const Pair cosine =
      Pair::quick_sum(r.with(1), -anchor.tangent * t.high).plus_little(-anchor.tangent * t.low);

  const Value is_odd = b.compare(b.bit_and(bits_of(b, shifted), 1), ne, 0);
  const Real ratio = (choose(is_odd, cosine, sine) / choose(is_odd, sine, cosine)).rounded();
  const Value result = ratio * select(is_odd, -sign, sign) * b.copy_sign(1, x);
  return unless_special(b, result, size > kLargestReducible, "tan", x);
}

Value atan2(CodeBuilder& b, Value y, Value x) {
  const Real across = abs(Real(b, x)), up = abs(Real(b, y));
  const Value is_steep = up > across, is_behind = b.compare(bits_of(b, x), lt, 0);
  const Real lesser = select(is_steep, across, up), larger = select(is_steep, up, across);
  const Real greater = select(larger.equals(0), larger.with(1), larger);

  const Anchor anchor(lesser, lesser > greater * 0.25, lesser > greater * 0.72);
  const Pair t = Pair{fma(-anchor.tangent, greater, lesser), lesser.with(-0.0)} /
                 Pair::quick_sum(greater, anchor.tangent * lesser);
  const Real square = t.high * t.high;
  const Numbers terms =
      series(is_f64(x) ? 13 : 6, [](int i) { return (i % 2 ? 1. : -1.) / (2 * i + 3); });
  const Real little = fma(t.high * square, square.polynomial(terms), fma(-t.low, square, t.low));

  // The angle from the nearest axis is added to that axis's, or taken from it.
  constexpr long double kPi = std::numbers::pi_v<long double>;
  const Pair axis =
      choose(is_steep, angle(up, kPi / 2), choose(is_behind, angle(up, kPi), angle(up, 0)));
  const Real sign = select(b.bit_xor(is_steep, is_behind), up.with(-1), 1);
  const Pair sum = Pair::quick_sum(fma(sign, anchor.radians.high, axis.high), sign * t.high)
                       .plus_little(fma(sign, anchor.radians.low + little, axis.low));
  // Beyond these, a reciprocal or the low part of the quotient could underflow.
  const Format& format = format_of(x);
  const double most = std::ldexp(1, (format.bias() - 2 * format.mantissa_bits) / 2);
  const Value is_special = b.bit_or(greater > most, b.bit_and(lesser < 1 / most, lesser > 0));
  return unless_special(b, b.copy_sign(sum.rounded(), y), is_special, "atan2", {y, x});
}

}  // namespace weft::vector_math
