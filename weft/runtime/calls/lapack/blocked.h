// Factorisations and solves of one matrix, in blocks that weft's threads share. The blocks follow
// from the shape alone, so any number of threads gives the same bits. The results are LAPACK's.

#pragma once

#include "weft/runtime/calls/lapack/library.h"
#include "weft/runtime/calls/registry.h"

namespace weft::lapack {

// Column-major.
template <typename T>
struct Matrix {
  T* at(int64_t row, int64_t column) const { return data + row + column * stride; }

  T* data;
  int rows, columns, stride = rows;
};

struct Triangle {
  CBLAS_SIDE side;
  CBLAS_UPLO uplo;
  CBLAS_TRANSPOSE transpose;
  CBLAS_DIAG diagonal;
};

// Those that give a number give LAPACK's `info`. `pool` may be null.
template <typename T>
struct Blocked {
  void solve_triangular(Triangle triangle, Matrix<T> a, Matrix<T> b) const;
  int cholesky(bool is_lower, Matrix<T> a) const;
  int lu(Matrix<T> a, int* pivots) const;
  int qr(Matrix<T> a, T* taus) const;
  // Replaces the first `count` reflectors that qr() left in `a` by their product.
  int form_q(Matrix<T> a, int count, const T* taus) const;

  ThreadPool* pool;
};

}  // namespace weft::lapack
