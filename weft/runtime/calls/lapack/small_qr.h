// Householder's QR without blocks, in the form that geqrf and orgqr leave. For a small matrix,
// LAPACK spends longer on its workspace and its locks than on the arithmetic.

#pragma once

#include "weft/runtime/calls/lapack/blocked.h"

namespace weft::lapack {

template <typename T>
T conjugate(T x) {
  if constexpr (ComplexElement<T>) return std::conj(x);
  return x;
}

// Multiplies the columns after k by 1 - tau v v^H, where v is column k, with 1 on the diagonal.
template <typename T>
void reflect_rest(Matrix<T> a, int k, T tau) {
  if (tau == T(0)) return;
  const T* v = a.at(0, k);
  for (int j = k + 1; j < a.columns; ++j) {
    T* column = a.at(0, j);
    T overlap = column[k];
    for (int i = k + 1; i < a.rows; ++i) overlap += conjugate(v[i]) * column[i];
    overlap *= tau;
    column[k] -= overlap;
    for (int i = k + 1; i < a.rows; ++i) column[i] -= overlap * v[i];
  }
}

template <typename T>
void small_qr(Matrix<T> a, T* taus) {
  // No square overflows or underflows in it.
  using Wide = std::conditional_t<sizeof(Real<T>) == 4, double, long double>;
  const auto square = [](Wide x) { return x * x; };
  for (int k = 0; k < std::min(a.rows, a.columns); ++k) {
    T* v = a.at(0, k);
    Wide rest = square(std::imag(v[k]));
    for (int i = k + 1; i < a.rows; ++i) rest += square(std::real(v[i])) + square(std::imag(v[i]));
    taus[k] = 0;
    if (rest == 0) continue;
    const auto length = static_cast<Real<T>>(std::sqrt(rest + square(std::real(v[k]))));
    const Real<T> diagonal = -std::copysign(length, std::real(v[k]));
    taus[k] = (diagonal - v[k]) / diagonal;
    for (int i = k + 1; i < a.rows; ++i) v[i] /= v[k] - diagonal;
    v[k] = diagonal;
    reflect_rest(a, k, conjugate(taus[k]));
  }
}

template <typename T>
void form_small_q(Matrix<T> a, int count, const T* taus) {
  for (int k = a.columns - 1; k >= 0; --k) {
    const T tau = k < count ? taus[k] : 0;
    reflect_rest(a, k, tau);
    T* column = a.at(0, k);
    std::fill_n(column, k, T(0));
    column[k] = T(1) - tau;
    for (int i = k + 1; i < a.rows; ++i) column[i] = k < count ? -tau * column[i] : 0;
  }
}

}  // namespace weft::lapack
