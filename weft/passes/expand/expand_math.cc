// CHLO's functions in terms of StableHLO's. docs/stablehlo.md gives the accuracy of each.
//
// Every branch is computed and one selected, so a branch may overflow or be NaN where it is not
// taken. Nothing here depends on whether a multiply and an add are fused.

#include <cmath>
#include <numbers>

#include "weft/ir/expr.h"
#include "weft/passes/expand/expand.h"
#include "weft/passes/expand/expand_coefficients.h"

namespace weft {
namespace {

using ir::Expr;
using ir::Number;
using std::numbers::ln2;
using std::numbers::pi;

// B(2), B(4), ...: with these, the asymptotic series below are exact in a double from kFar on.
constexpr double kBernoulli[] = {1.0 / 6,  -1.0 / 30,     1.0 / 42, -1.0 / 30,
                                 5.0 / 66, -691.0 / 2730, 7.0 / 6,  -3617.0 / 510};
constexpr int kFar = 10;
// From here on, x^2 + 1 rounds to x^2 in any type.
constexpr double kHuge = 0x1p28;

Expr polynomial(const fits::Fit& fit, Expr x) {
  const Expr t = fit.centre == 0 ? x : x - fit.centre;
  Expr sum = t.with(fit.coefficients[0]);
  for (double coefficient : fit.coefficients.subspan(1)) sum = sum * t + coefficient;
  return sum;
}

// The sum over n = 2, 4, ... of B(n) / divisor(n) * x^(n - 2).
Expr bernoulli_series(Expr x, double (*divisor)(int n)) {
  llvm::SmallVector<double> coefficients;
  for (int n = 2 * std::size(kBernoulli); n > 0; n -= 2) {
    coefficients.push_back(kBernoulli[n / 2 - 1] / divisor(n));
  }
  return polynomial({0, coefficients}, x * x);
}

Expr nearest_whole(Expr x) { return x.apply<stablehlo::RoundNearestEvenOp>(); }
Expr is_whole(Expr x) { return eq(floor(x), x); }
Expr is_even(Expr x) { return is_whole(x * 0.5); }
Expr is_nan(Expr x) { return ne(x, x); }

// An odd function of x from its value at |x|. A zero keeps its sign.
Expr odd(Expr x, Expr at_magnitude) { return sign(x) * at_magnitude; }

// The arcsine of |x| if that is small, and otherwise half its arccosine.
Expr near_arcsine(Expr x, Expr is_small) {
  const Expr square = select(is_small, x * x, 0.5 - 0.5 * abs(x)),
             sine = select(is_small, abs(x), sqrt(square));
  return sine + sine * (square * polynomial(fits::kAsinF32, square));
}

Expr acos_of(Expr x) { return atan2(sqrt((1 - x) * (1 + x)), x); }

Expr asin_of(Expr x) {
  if (x.dtype() == f64) return atan2(x, sqrt((1 - x) * (1 + x)));
  // Up to here, the subtraction would cancel a bit.
  const Expr is_small = abs(x) < 0.7, angle = near_arcsine(x, is_small);
  constexpr float kHalfPi = pi / 2;
  return odd(x, select(is_small, angle, kHalfPi - (2 * angle + (kHalfPi - pi / 2))));
}

Expr atan_of(Expr x) { return atan2(x, 1); }
Expr tan_of(Expr x) { return x.apply<stablehlo::TanOp>(); }
Expr square_of(Expr x) { return x * x; }

// log(2x) where x is huge, and log(1 + otherwise) elsewhere.
Expr log_of_double_or(Expr x, Expr otherwise) {
  const Expr is_huge = x > kHuge, logarithm = log1p(select(is_huge, x, otherwise));
  return select(is_huge, logarithm + (ln2 - 1 / x), logarithm);
}

Expr acosh_of(Expr x) {
  const Expr t = x - 1;
  return select(x < 1, NAN, log_of_double_or(x, t + sqrt(t * (x + 1))));
}

Expr asinh_of(Expr x) {
  const Expr a = abs(x), square = a * a;
  return odd(x, log_of_double_or(a, a + square / (1 + sqrt(1 + square))));
}

Expr atanh_of(Expr x) {
  const Expr a = abs(x);
  return odd(x, select(a > 1, NAN, 0.5 * log1p(2 * a / (1 - a))));
}

// exp(x) overflows before exp(x) / 2 does, so for a large x it is taken as two factors.
constexpr double kLargeExponent = 80;

Expr cosh_of(Expr x) {
  const Expr a = abs(x), is_large = a > kLargeExponent, e = exp(select(is_large, 0.5 * a, a));
  return select(is_large, 0.5 * e * e, 0.5 * e + 0.5 / e);
}

Expr sinh_of(Expr x) {
  const Expr a = abs(x), is_large = a > kLargeExponent, m = expm1(select(is_large, 0.5 * a, a));
  return odd(x, select(is_large, 0.5 * m * m, 0.5 * (m + m / (m + 1))));
}

// exp(-x^2) for 0 <= x <= 28. Rounding the square would cost x^2 ULPs, so x is split into a head
// whose square is exact, and a rest so small that a few terms of the series give its factor.
Expr gaussian(Expr x) {
  const double grid = x.dtype() == f32 ? 0x1p8 : 0x1p20;
  const Expr head = nearest_whole(x * grid) * (1 / grid), d = (head - x) * (head + x);
  return exp(-(head * head)) * (1 + d * (1 + d * (0.5 + d * (1.0 / 6 + d * (1.0 / 24)))));
}

Expr erfc_of(Expr x) {
  const bool is_single = x.dtype() == f32;
  const Expr a = min(abs(x), is_single ? 10.5 : 28);  // Beyond which the result underflows.
  const Expr factor = polynomial(is_single ? fits::kErfcF32 : fits::kErfcF64, (a - 3) / (a + 3));
  const Expr tail = factor / (1 + 2 * a) * gaussian(a);
  return select(x < 0, 2 - tail, tail);
}

Expr erf_inv_of(Expr x) {
  const Expr w = -log((1 - x) * (1 + x)), root = sqrt(w);
  const Expr factor =
      x.dtype() == f32
          ? select(w < 4, polynomial(fits::kErfInvF32, w), polynomial(fits::kErfInvTailF32, root))
          : select(w < 4, polynomial(fits::kErfInvF64, w),
                   select(root < 3.5, polynomial(fits::kErfInvTailF64, root),
                          polynomial(fits::kErfInvFarTailF64, root)));
  return x * select(eq(abs(x), 1), INFINITY, factor);
}

Expr bessel_i1e_of(Expr x) {
  const Expr a = abs(x);
  const Expr factor =
      select(a < 3, polynomial(fits::kBesselNear, a), polynomial(fits::kBesselMiddle, a));
  return select(a < 8, x * factor, odd(x, polynomial(fits::kBesselTail, 8 / a) / sqrt(a)));
}

// Below kFar, gamma's recurrence leads to 2 + t, where the fit keeps the zeros at 1 and 2 sharp.
// Negative arguments are reflected.
Expr lgamma_of(Expr x) {
  const Expr is_reflected = x < -0.5, z = select(is_reflected, -x, x);
  const Expr n = nearest_whole(z), t = z - n;
  Expr product = select(eq(n, 0), 1 / abs(t), 1);
  for (int k = 2; k < kFar; ++k) product = select(n > k, product * (t + k), product);
  const Expr near = t * polynomial(fits::kLgamma, t) + log(product) - select(n < 2, log1p(t), 0);
  const Expr series = bernoulli_series(1 / z, [](int n) { return n * (n - 1.0); }) / z;
  const Expr far = (z - 0.5) * (log(z) - 1) + (series + 0.5 * (std::log(2 * pi) - 1));
  const Expr direct = select(z < kFar, near, far);
  const Expr reflected = -log(z * abs(sin(pi * t)) / pi) - direct;
  return select(eq(abs(x), INFINITY), INFINITY, select(is_reflected, reflected, direct));
}

Expr digamma_of(Expr x) {
  const Expr is_reflected = x <= 0, z = select(is_reflected, 1 - x, x);
  const Expr is_near = z < kFar, far = select(is_near, z + kFar, z), inverse = 1 / far;
  Expr steps = 1 / (z + (kFar - 1));
  for (int k = kFar - 2; k >= 0; --k) steps = steps + 1 / (z + k);
  const Expr series = bernoulli_series(inverse, [](int n) { return 1.0 * n; });
  const Expr direct = log(far) - inverse * (0.5 + inverse * series) - select(is_near, steps, 0);
  const Expr reflected = direct - pi / tan_of(pi * (x - nearest_whole(x)));
  return select(is_reflected, select(is_whole(x), NAN, reflected), direct);
}

// For q > 0: the first terms, and then Euler and Maclaurin's formula.
Expr zeta_series(Expr s, Expr q) {
  constexpr int kTerms = 14;
  const Expr far = q + kTerms, last = pow(far, -s), inverse_square = 1 / (far * far);
  Expr factor = s / (2 * far), correction = s.with(0.5);
  for (int n = 2; double bernoulli : kBernoulli) {
    correction = correction + bernoulli * factor;
    factor = factor * (s + (n - 1)) * (s + n) * inverse_square * (1.0 / ((n + 1) * (n + 2)));
    n += 2;
  }
  Expr sum = pow(far, 1 - s) / (s - 1) + select(eq(last, 0), 0, last * correction);
  for (int k = kTerms - 1; k >= 0; --k) sum = sum + pow(q + k, -s);
  return sum;
}

// For q < 0, the terms with a negative base are those of another such sum, in reverse.
Expr zeta_of(Expr s, Expr q) {
  const Expr is_positive = q > 0, whole = floor(q);
  const Expr direct = zeta_series(s, select(is_positive, q, q - whole));
  const Expr mirrored = zeta_series(s, whole + 1 - q) - zeta_series(s, 1 - q);
  const Expr at_pole = select(is_even(s), INFINITY, s.with(NAN));
  const Expr negative =
      select(eq(whole, q), at_pole, direct + select(is_even(s), mirrored, -mirrored));
  const Expr value = select(is_positive, direct, select(is_whole(s), negative, NAN));
  return select(s > 1, value, select(eq(s, 1), INFINITY, s.with(NAN)));
}

Expr polygamma_of(Expr order, Expr x) {
  const Expr magnitude = exp(lgamma_of(order + 1)) * zeta_of(order + 1, x);
  const Expr value =
      select(eq(order, 0), digamma_of(x), select(is_even(order), -magnitude, magnitude));
  return select(is_whole(order) & (order >= 0), value, NAN);
}

// Neighbouring floats of one sign have neighbouring bits.
Expr next_after_of(Expr from, Expr to) {
  const DType bits = ir::unsigned_of(from.dtype());
  const FloatFormat& format = describe_dtype(from.dtype()).format;
  const Expr x = from.bitcast(bits), y = to.bitcast(bits), is_unordered = is_nan(from) | is_nan(to);
  if (!format.is_signed())
    return select(is_unordered, NAN,
                  (x + (x < y).to(bits) - (x > y).to(bits)).bitcast(from.dtype()));
  const Number sign_bit = format.sign_bit();
  const Expr step = select(((x ^ y) >= sign_bit) | (x > y), x - 1, x + 1);
  const Expr moved = select(eq(x & (sign_bit - 1), 0), (y & sign_bit) | 1, step);
  const Expr has_arrived = eq(x, y) | eq((x | y) & (sign_bit - 1), 0);
  Expr next = select(has_arrived, y, moved);
  if (format.specials == FloatFormat::Specials::nan_negative_zero)
    next = select(eq(next, sign_bit), 0, next);
  return select(is_unordered, NAN, next.bitcast(from.dtype()));
}

Expr mulhi_of(Expr x, Expr y) {
  const DType dtype = x.dtype();
  const int width = ir::bits_of(dtype);
  if (width < 64) {
    const DType wide = width == 32 ? u64 : u32;
    return ((x.to(wide) * y.to(wide)) >> width).to(dtype);
  }
  // Long multiplication in two digits of 32 bits, which reads a negative factor as 2^64 too large.
  const Expr x0 = x & UINT32_MAX, x1 = x >> 32, y0 = y & UINT32_MAX, y1 = y >> 32;
  const Expr first = x1 * y0 + ((x0 * y0) >> 32), second = x0 * y1 + (first & UINT32_MAX);
  const Expr upper = x1 * y1 + (first >> 32) + (second >> 32);
  return dtype == u64 ? upper : upper - select(x < 0, y, 0) - select(y < 0, x, 0);
}

struct Row {
  llvm::StringLiteral name;
  std::optional<DType> least;  // A narrower float is computed in this type.
  Expr (*unary)(Expr);
  Expr (*binary)(Expr, Expr) = nullptr;
};

// The gamma family cancels too much for f32, and is seldom a program's hot spot.
constexpr Row kRows[] = {
    {"chlo.acos", f32, acos_of},
    {"chlo.acosh", f32, acosh_of},
    {"chlo.asin", f32, asin_of},
    {"chlo.asinh", f32, asinh_of},
    {"chlo.atan", f32, atan_of},
    {"chlo.atanh", f32, atanh_of},
    {"chlo.bessel_i1e", f64, bessel_i1e_of},
    {"chlo.cosh", f32, cosh_of},
    {"chlo.digamma", f64, digamma_of},
    {"chlo.erf_inv", f32, erf_inv_of},
    {"chlo.erfc", f32, erfc_of},
    {"chlo.lgamma", f64, lgamma_of},
    {"chlo.mulhi", {}, nullptr, mulhi_of},
    {"chlo.next_after", {}, nullptr, next_after_of},
    {"chlo.polygamma", f64, nullptr, polygamma_of},
    {"chlo.sinh", f32, sinh_of},
    {"chlo.square", {}, square_of},
    {"chlo.tan", {}, tan_of},
    {"chlo.zeta", f64, nullptr, zeta_of},
};

// No processor has it for 16-bit floats. In f64 their product is exact, and the sum is rounded to
// odd, so that rounding it once more gives what one rounding would.
Expansion expand_fma(ir::Builder& b, stablehlo::FmaOp op) {
  const DType dtype = ir::dtype_of(op);
  if (dtype != f16 && dtype != bf16) return std::nullopt;
  const auto wide = [&](mlir::Value x) { return Expr(b, x).to(f64); };
  const Expr product = wide(op.getA()) * wide(op.getB()), addend = wide(op.getC());
  const Expr sum = product + addend, taken = sum - product;
  const Expr lost = (product - (sum - taken)) + (addend - taken);
  const Expr bits = sum.bitcast(i64), outwards = lost * sign(sum);
  const Expr odd = select(outwards > 0, bits | 1, select(outwards < 0, (bits - 1) | 1, bits));
  return ir::Values{odd.bitcast(f64).to(dtype)};
}

}  // namespace

Expansion expand_math(ir::Builder& b, mlir::Operation* op) {
  if (auto fma = llvm::dyn_cast<stablehlo::FmaOp>(op)) return expand_fma(b, fma);
  if (!llvm::isa_and_present<chlo::ChloDialect>(op->getDialect())) return std::nullopt;
  const Row* row = std::ranges::find(kRows, op->getName().getStringRef(), &Row::name);
  if (row == std::end(kRows)) return std::nullopt;
  const DType dtype = ir::dtype_of(op->getResult(0));
  if (is_complex(dtype)) return std::nullopt;
  const DType working = row->least ? promote(dtype, *row->least) : dtype;
  const auto operand = [&](int i) { return Expr(b, op->getOperand(i)).to(working); };
  const Expr x = operand(0);
  return ir::Values{(row->unary ? row->unary(x) : row->binary(x, operand(1))).to(dtype)};
}

}  // namespace weft
