// Linear algebra with NumPy's names, on the matrices in a tensor's last two axes. The other axes
// broadcast. A matrix that has no answer gives NaNs or infinities, as in JAX, and throws nothing.

#pragma once

#include <tuple>

#include "weft/core/ops.h"

namespace weft::linalg {

// x with a x = b. A `b` of rank 1 is one vector, and any other is matrices.
Tensor solve(const Operand& a, const Operand& b);
Tensor inv(const Operand& a);

struct TriangularOptions {
  bool lower = false;
  bool transpose = false;      // Solves with the transpose of `a`.
  bool unit_diagonal = false;  // The diagonal is not read.
};

// As `solve`, reading only one triangle of `a`.
Tensor solve_triangular(const Operand& a, const Operand& b, TriangularOptions options = {});

// The x of least norm among those that bring a x nearest to b. Singular values below `rcond` times
// the largest count as zero; by default that is the dtype's precision times the longer side.
Tensor lstsq(const Operand& a, const Operand& b, std::optional<double> rcond = {});

// These two take the mean of `a` and its conjugate transpose.
// The lower triangle l with l l^H = a.
Tensor cholesky(const Operand& a);
// The eigenvalues in ascending order, and the eigenvectors as columns.
[[nodiscard]] std::pair<Tensor, Tensor> eigh(const Operand& a);

// The reduced forms: for a[m, n] and k = min(m, n), q[m, k] and r[k, n], and u[m, k], s[k] and
// vh[k, n].
[[nodiscard]] std::pair<Tensor, Tensor> qr(const Operand& a);
[[nodiscard]] std::tuple<Tensor, Tensor, Tensor> svd(const Operand& a);

Tensor det(const Operand& a);
// The determinant's sign, and the logarithm of its size.
[[nodiscard]] std::pair<Tensor, Tensor> slogdet(const Operand& a);

// The root of the sum of squares over `axes`: a vector's Euclidean norm, or a matrix's Frobenius
// norm.
Tensor norm(const Operand& x, const Axes& axes = {}, bool keepdims = false);

}  // namespace weft::linalg
