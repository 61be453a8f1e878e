// The branch cuts are C's: the sign of a zero picks the side. Nothing overflows unless its result
// does. The inverse functions follow Kahan's "Branch Cuts for Complex Elementary Functions".

#include "weft/passes/expand/complex_math.h"

#include <numbers>

#include "weft/ir/expr.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Expr;
using ir::Number;
using std::numbers::ln2;

struct Complex {
  Expr re, im;
};

// 2 to the power of this share of the largest exponent.
Number power_of_two(Expr like, double share) {
  return std::ldexp(Number{1}, share * describe_dtype(like.dtype()).format.bias);
}

Expr is_nan(Expr x) { return ne(x, x); }
Expr is_infinite(Expr x) { return eq(abs(x), INFINITY); }
Expr is_finite(Expr x) { return abs(x) < INFINITY; }
Expr fma(Expr x, Expr y, Expr z) {
  return x.with(x.builder().elementwise(FmaOp::getOperationName(), {x, y, z}));
}
Expr sinh(Expr x) { return x.apply<chlo::SinhOp>(); }
Expr cosh(Expr x) { return x.apply<chlo::CoshOp>(); }
Expr asinh(Expr x) { return x.apply<chlo::AsinhOp>(); }
// A zero factor gives zero, even beside an infinity.
Expr times(Expr factor, Expr x) {
  return factor * select(eq(factor, 0), select(x < 0, -1, x.with(1)), x);
}

Expr with_sign_of(Expr magnitude, Expr x) {
  return select(x.bitcast(ir::signed_of(x.dtype())) < 0, -magnitude, magnitude);
}

Complex choose(Expr p, Complex z, Complex w) {
  return {select(p, z.re, w.re), select(p, z.im, w.im)};
}
Complex constant(Complex like, Number re) { return {like.re.with(re), like.re.with(0)}; }
Complex swapped(Complex z) { return {z.im, z.re}; }
Complex times_i(Complex z) { return {-z.im, z.re}; }
Complex over_i(Complex z) { return {z.im, -z.re}; }
Expr is_zero(Complex z) { return eq(z.re, 0) & eq(z.im, 0); }
Expr larger_part(Complex z) { return select(abs(z.re) < abs(z.im), abs(z.im), abs(z.re)); }

Complex operator-(Complex z) { return {-z.re, -z.im}; }
Complex operator+(Complex z, Complex w) { return {z.re + w.re, z.im + w.im}; }
Complex operator+(Complex z, Number x) { return {z.re + x, z.im}; }
Complex operator*(Complex z, Complex w) {
  return {z.re * w.re - z.im * w.im, z.re * w.im + z.im * w.re};
}
template <typename Real>
Complex scaled(Complex z, Real factor) {
  return {z.re * factor, z.im * factor};
}

// Where Smith's quotient is NaN in both parts, an infinity or a zero may still decide it.
Complex limit_of_quotient(Complex z, Complex w, Complex nan) {
  const auto direction = [](Complex v) {
    const auto part = [](Expr x) { return with_sign_of(is_infinite(x).to(x.dtype()), x); };
    return Complex{part(v.re), part(v.im)};
  };
  const Expr z_is_infinite = is_infinite(z.re) | is_infinite(z.im),
             w_is_infinite = is_infinite(w.re) | is_infinite(w.im);
  const Expr grows = z_is_infinite & is_finite(w.re) & is_finite(w.im);
  const Expr shrinks = w_is_infinite & is_finite(z.re) & is_finite(z.im);
  const Complex below = choose(shrinks, direction(w), w);
  const Complex way = choose(grows, direction(z), z) * Complex{below.re, -below.im};
  const Complex limit = scaled(way, select(grows, INFINITY, z.re.with(0)));
  return choose(is_zero(w), scaled(z, with_sign_of(z.re.with(INFINITY), w.re)),
                choose(grows | shrinks, limit, nan));
}

Complex operator/(Complex z, Complex w) {
  // A sum of two parts could overflow where the quotient does not.
  const Expr is_huge = max(larger_part(z), larger_part(w)) > power_of_two(z.re, 1);
  const Expr scale = select(is_huge, 0.5, z.re.with(1)), is_steep = abs(w.re) < abs(w.im);
  const Complex above = scaled(choose(is_steep, over_i(z), z), scale),
                below = scaled(choose(is_steep, over_i(w), w), scale);
  const Expr slope = below.im / below.re, size = below.re + below.im * slope;
  const Complex quotient{(above.re + above.im * slope) / size,
                         (above.im - above.re * slope) / size};
  return choose(is_nan(quotient.re) & is_nan(quotient.im), limit_of_quotient(z, w, quotient),
                quotient);
}

// A power of two that brings z to where its parts can be squared, and its inverse. Its exponent is
// even, so `root` can ask for the square root of that inverse.
std::pair<Expr, Expr> safe_scale(Complex z, double root = 1) {
  const Expr size = larger_part(z), is_large = size > power_of_two(size, 0.45),
             is_small = size < power_of_two(size, -0.35);
  const double exponent = size.dtype() == f32 ? 80 : 640;
  const auto power = [&](double e) {
    return select(is_large, std::exp2(-e), select(is_small, std::exp2(e), size.with(1)));
  };
  return {power(exponent), power(-exponent * root)};
}

Expr unscaled_abs(Complex z) { return sqrt(fma(z.re, z.re, z.im * z.im)); }

Expr abs(Complex z) {
  const auto [scale, inverse] = safe_scale(z);
  return select(is_infinite(z.re) | is_infinite(z.im), INFINITY,
                unscaled_abs(scaled(z, scale)) * inverse);
}

Complex sign(Complex z) {
  const Complex safe = scaled(z, safe_scale(z).first);
  const Expr size = unscaled_abs(safe);
  return choose(is_zero(z), z, {safe.re / size, safe.im / size});
}

Complex sqrt(Complex z) {
  const auto [scale, inverse] = safe_scale(z, 0.5);
  const Complex safe = scaled(z, scale);
  const Expr finite = sqrt(0.5 * (abs(safe.re) + unscaled_abs(safe))) * inverse;
  const Expr larger = select(is_infinite(z.re), INFINITY, finite);
  const Expr smaller = select(is_zero(z), 0, abs(z.im) / (2 * larger));
  const Complex root = choose(z.re < 0, {smaller, larger}, {larger, smaller});
  return choose(is_infinite(z.im), {abs(z.im), z.im}, {root.re, with_sign_of(root.im, z.im)});
}

// exp(x) may overflow where its product with a sine does not, so a large one is two factors.
Complex exp(Complex z) {
  const Expr is_large = z.re > 80, half = exp(select(is_large, 0.5 * z.re, z.re)),
             rest = select(is_large, half, 1);
  const Complex product{cos(z.im) * half * rest,
                        select(eq(z.im, 0), z.im, sin(z.im) * half * rest)};
  return choose(eq(z.re, -INFINITY) & ~is_finite(z.im), constant(z, 0), product);
}

Complex expm1(Complex z) {
  const Complex whole = exp(z);
  const Expr half = sin(0.5 * z.im);
  return {select(abs(z.re) < 1, expm1(z.re) * cos(z.im) - 2 * half * half, whole.re - 1), whole.im};
}

// Near the unit circle, it takes `near_one`: the square of |z|, less one.
Expr log_of_abs(Complex z, Expr is_near, Expr near_one) {
  const Expr larger = larger_part(z), smaller = min(abs(z.re), abs(z.im));
  const Expr slope = select(eq(larger, smaller), 1, smaller / larger);
  const Expr value =
      select(is_near, 0, log(larger)) + 0.5 * log1p(select(is_near, near_one, slope * slope));
  return select(is_infinite(z.re) | is_infinite(z.im), INFINITY, value);
}

// x^2 + y^2 + offset, with the rounding errors of both squares and of the first sum added back.
Expr sum_of_squares(Expr x, Expr y, Expr offset) {
  const Expr x2 = x * x, y2 = y * y, larger = max(x2, y2), smaller = min(x2, y2);
  const Expr first = offset + larger, taken = first - offset,
             lost = (offset - (first - taken)) + (larger - taken);
  return (first + smaller) + (lost + (fma(x, x, -x2) + fma(y, y, -y2)));
}

Complex log(Complex z) {
  const Expr size = larger_part(z);
  return {log_of_abs(z, (size > 0.5) & (size < 2), sum_of_squares(z.re, z.im, size.with(-1))),
          atan2(z.im, z.re)};
}

Complex log1p(Complex z) {
  const Complex sum = z + 1;
  const Expr size = larger_part(sum);
  return {log_of_abs(sum, (size > 0.5) & (size < 2), sum_of_squares(z.re, z.im, 2 * z.re)),
          atan2(sum.im, sum.re)};
}

// a cosh(x) and b sinh(x). Past where the two are equal, they are taken as two factors.
Complex times_hyperbolic(Expr a, Expr b, Expr x) {
  const Expr is_large = abs(x) > 80, half = exp(0.5 * abs(x)), rest = select(is_large, half, 1);
  return {times(times(a, select(is_large, 0.5 * half, cosh(x))), rest),
          times(times(b, select(is_large, with_sign_of(0.5 * half, x), sinh(x))), rest)};
}

Complex cosh(Complex z) { return times_hyperbolic(cos(z.im), sin(z.im), z.re); }
Complex sinh(Complex z) { return swapped(times_hyperbolic(sin(z.im), cos(z.im), z.re)); }

Complex tanh(Complex z) {
  const Expr s = sinh(z.re), c = cos(z.im), size = s * s + c * c, both = sin(z.im) * c;
  const Complex far{with_sign_of(s.with(1), z.re), times(4 * exp(-2 * abs(z.re)), both)};
  return choose(abs(z.re) > 20, far, {s * cosh(z.re) / size, both / size});
}

Complex pow(Complex z, Complex w) {
  const Complex power = choose(is_zero(z) & (w.re > 0), constant(z, 0), exp(w * log(z)));
  return choose(is_zero(w) | (eq(z.re, 1) & eq(z.im, 0)), constant(z, 1), power);
}

// For a huge z, Kahan's products overflow, and the inverse functions are logarithms of 2 z.
struct Roots {
  Roots(Complex z, Complex first)
      : p(sqrt(first)),
        q(sqrt(z + 1)),
        is_huge(larger_part(z) > power_of_two(z.re, 0.5)),
        far(log(z).re + ln2) {}

  Complex p, q;
  Expr is_huge, far;
};

Complex asin(Complex z) {
  const auto [p, q, is_huge, far] = Roots(z, -z + 1);
  return {atan2(z.re, select(is_huge, abs(z.im), p.re * q.re - p.im * q.im)),
          select(is_huge, with_sign_of(far, z.im), asinh(p.re * q.im - p.im * q.re))};
}

Complex acos(Complex z) {
  const auto [p, q, is_huge, far] = Roots(z, -z + 1);
  const Expr angle = atan2(select(is_huge, abs(z.im), p.re), select(is_huge, z.re, q.re));
  return choose(is_huge, {angle, -with_sign_of(far, z.im)},
                {2 * angle, asinh(q.re * p.im - q.im * p.re)});
}

Complex acosh(Complex z) {
  const Complex w = acos(z);
  return {abs(w.im), with_sign_of(w.re, z.im)};
}

Complex atanh(Complex z) {
  const Expr x = abs(z.re), y = z.im, gap = 1 - x, is_huge = larger_part(z) > power_of_two(x, 0.45);
  // At the pole, the square of y may underflow.
  const Expr is_at_pole = eq(x, 1) & (abs(y) < power_of_two(x, -0.45));
  const Expr near =
      select(is_at_pole, 0.5 * (ln2 - log(abs(y))), 0.25 * log1p(4 * x / (gap * gap + y * y)));
  const Expr size = abs(z), far = select(is_infinite(size), 0, x / size / size);
  const Expr angle = 0.5 * atan2(2 * y, gap * (1 + x) - y * y);
  return {with_sign_of(select(is_huge, far, near), z.re),
          select(is_huge, with_sign_of(x.with(std::numbers::pi / 2), y), angle)};
}

// Complex numbers are ordered by their real parts first.
Expr compare(ComparisonDirection direction, Complex z, Complex w) {
  if (direction == ComparisonDirection::EQ) return eq(z.re, w.re) & eq(z.im, w.im);
  if (direction == ComparisonDirection::NE) return ne(z.re, w.re) | ne(z.im, w.im);
  return select(eq(z.re, w.re), z.im.compare(direction, w.im), z.re.compare(direction, w.re));
}

Complex extreme(ComparisonDirection direction, Complex z, Complex w) {
  return choose(compare(direction, z, w) | is_nan(z.re), z, w);
}

// A unary op ignores w.
using Rule = Complex (*)(Complex z, Complex w);
#define RULE(formula) [](Complex z, [[maybe_unused]] Complex w) -> Complex { return formula; }

const llvm::StringMap<Rule>& rules() {
  using enum ComparisonDirection;
  // clang-format off
  static const llvm::StringMap<Rule> table = {
      {"acos",                  RULE(acos(z))},
      {"acosh",                 RULE(acosh(z))},
      {"add",                   RULE(z + w)},
      {"asin",                  RULE(asin(z))},
      {"asinh",                 RULE(swapped(asin(swapped(z))))},
      {"atan",                  RULE(swapped(atanh(swapped(z))))},
      {"atan2",                 RULE(over_i(log((w + times_i(z)) / sqrt(z * z + w * w))))},
      {"atanh",                 RULE(atanh(z))},
      {"cbrt",                  RULE(exp(scaled(log(z), 1 / 3.0L)))},
      {"cosh",                  RULE(cosh(z))},
      {"cosine",                RULE(cosh(times_i(z)))},
      {"divide",                RULE(z / w)},
      {"exp2",                  RULE(exp(scaled(z, ln2)))},
      {"exponential",           RULE(exp(z))},
      {"exponential_minus_one", RULE(expm1(z))},
      {"log",                   RULE(log(z))},
      {"log2",                  RULE(scaled(log(z), std::numbers::log2e))},
      {"log_plus_one",          RULE(log1p(z))},
      {"logistic",              RULE(constant(z, 1) / (exp(-z) + 1))},
      {"maximum",               RULE(extreme(GE, z, w))},
      {"minimum",               RULE(extreme(LE, z, w))},
      {"multiply",              RULE(z * w)},
      {"negate",                RULE(-z)},
      {"power",                 RULE(pow(z, w))},
      {"rsqrt",                 RULE(constant(z, 1) / sqrt(z))},
      {"sign",                  RULE(sign(z))},
      {"sine",                  RULE(swapped(sinh(swapped(z))))},
      {"sinh",                  RULE(sinh(z))},
      {"sqrt",                  RULE(sqrt(z))},
      {"square",                RULE(Complex((z.re - z.im) * (z.re + z.im), 2 * (z.re * z.im)))},
      {"subtract",              RULE(Complex(z.re - w.re, z.im - w.im))},
      {"tan",                   RULE(swapped(tanh(swapped(z))))},
      {"tanh",                  RULE(tanh(z))},
  };
  // clang-format on
  return table;
}

#undef RULE

ir::Values convert(ir::Builder& b, mlir::ValueRange parts, DType to) {
  if (to == boolean) return {~is_zero({Expr(b, parts[0]), Expr(b, parts[1])})};
  const mlir::Value re = b.convert(parts[0], real_dtype(to));
  if (!is_complex(to)) return {re};
  return {re, parts.size() == 2 ? b.convert(parts[1], real_dtype(to)) : b.zeros_like(re)};
}

}  // namespace

ir::Values expand_complex(ir::Builder& b, mlir::Operation* op, mlir::ValueRange parts) {
  const auto operand = [&](size_t i) {
    return Complex{Expr(b, parts[2 * i]), Expr(b, parts[2 * i + 1])};
  };
  if (isa<ComplexOp, BitcastConvertOp>(op)) return parts;
  if (isa<RealOp, ImagOp>(op)) return {parts[isa<ImagOp>(op)]};
  if (isa<ConvertOp>(op)) return convert(b, parts, ir::dtype_of(op->getResult(0)));
  if (isa<AbsOp>(op)) return {abs(operand(0))};
  if (auto comparison = dyn_cast<CompareOp>(op))
    return {compare(comparison.getComparisonDirection(), operand(0), operand(1))};
  const Complex result =
      isa<ClampOp>(op)
          ? extreme(ComparisonDirection::LE,
                    extreme(ComparisonDirection::GE, operand(1), operand(0)), operand(2))
          : rules().at(op->getName().stripDialect())(operand(0), operand(op->getNumOperands() - 1));
  return {result.re, result.im};
}

}  // namespace weft
