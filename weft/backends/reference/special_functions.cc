#include "weft/backends/reference/special_functions.h"

#include <cmath>
#include <numbers>

namespace weft::reference {
namespace {

using Real = long double;
constexpr Real kPi = std::numbers::pi_v<Real>;

// B(2), B(4), ...: with these, the asymptotic series below are exact to 1e-20 from kFar on.
constexpr Real kBernoulli[] = {1.0L / 6,  -1.0L / 30,     1.0L / 42, -1.0L / 30,
                               5.0L / 66, -691.0L / 2730, 7.0L / 6,  -3617.0L / 510};
constexpr int kFar = 40;

bool is_whole(Real x) { return x == std::floor(x); }

}  // namespace

Real bessel_i1e(Real x) {
  const Real a = std::abs(x);
  Real sum = 0;
  if (a < kFar) {
    for (Real k = 1, term = a / 2; sum + term != sum; term *= a * a / (4 * k * (k + 1)), ++k) {
      sum += term;
    }
    return std::copysign(sum * std::exp(-a), x);
  }
  for (Real k = 1, term = 1; k < kFar; term *= ((2 * k - 1) * (2 * k - 1) - 4) / (8 * k * a), ++k) {
    sum += term;
  }
  return std::copysign(sum / std::sqrt(2 * kPi * a), x);
}

Real digamma(Real x) {
  if (x <= 0) {
    if (is_whole(x)) return NAN;
    return digamma(1 - x) - kPi / std::tan(kPi * (x - std::round(x)));
  }
  Real sum = 0;
  for (; x < kFar; ++x) sum -= 1 / x;
  Real n = 2;
  for (Real bernoulli : kBernoulli) {
    sum -= bernoulli / (n * std::pow(x, n));
    n += 2;
  }
  return sum + std::log(x) - 1 / (2 * x);
}

// Newton's method, which cannot overshoot: erf is concave and, for the tail, so is log(erfc).
Real erf_inv(Real x) {
  const Real a = std::abs(x);
  if (!(a < 1)) return a == 1 ? x * INFINITY : NAN;
  Real y = a < 0.5 ? 0 : std::sqrt(-std::log(1 - a));
  for (int step = 0; step < 8; ++step) {
    const Real slope = 2 / std::sqrt(kPi) * std::exp(-y * y);
    y += (a < 0.5 ? a - std::erf(y) : std::log(std::erfc(y) / (1 - a)) * std::erfc(y)) / slope;
  }
  return std::copysign(y, x);
}

Real polygamma(Real order, Real x) {
  if (order < 0 || !is_whole(order)) return NAN;
  if (order == 0) return digamma(x);
  return (is_whole(order / 2) ? -1 : 1) * std::tgamma(order + 1) * zeta(order + 1, x);
}

Real zeta(Real s, Real q) {
  if (s <= 1) return s == 1 ? INFINITY : NAN;
  if (q <= 0) {
    const bool is_even = is_whole(s / 2);
    if (!is_whole(s)) return NAN;
    if (is_whole(q)) return is_even ? INFINITY : NAN;
    // The terms with a negative base are those of another such sum, in reverse.
    return zeta(s, q - std::floor(q)) +
           (is_even ? 1 : -1) * (zeta(s, std::ceil(q) - q) - zeta(s, 1 - q));
  }
  // The first terms, and then Euler and Maclaurin's formula.
  Real sum = 0;
  for (int k = 0; k < kFar; ++k) sum += std::pow(q + k, -s);
  const Real far = q + kFar, last = std::pow(far, -s);
  sum += std::pow(far, 1 - s) / (s - 1) + last / 2;
  if (last == 0) return sum;
  Real n = 2, factor = s * last / (2 * far);
  for (Real bernoulli : kBernoulli) {
    sum += bernoulli * factor;
    factor *= (s + n - 1) * (s + n) / ((n + 1) * (n + 2) * far * far);
    n += 2;
  }
  return sum;
}

}  // namespace weft::reference
