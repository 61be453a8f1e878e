// Reverse rules of factorisations and solves.

#include "weft/ir/expr.h"
#include "weft/passes/analysis/index_ops.h"
#include "weft/passes/transforms/differentiate/reverse.h"

namespace weft {
namespace {

using namespace ir;
using namespace stablehlo;
using mlir::Value;

Expr transposed(Expr x) { return x.with(x.builder().transpose_matrices(x)); }
Expr conj(Expr x) { return x.with(x.builder().conj(x)); }
Expr adjoint(Expr x) { return conj(transposed(x)); }
Expr hermitian_sum(Expr x) { return x + adjoint(x); }
Expr triangle(Expr x, bool is_lower, bool is_strict = false) {
  return x.with(keep_triangle(x.builder(), x, is_lower, is_strict));
}
Expr lower(Expr x, bool is_strict = false) { return triangle(x, true, is_strict); }

Expr matmul(Expr x, Expr y) {
  Builder& b = x.builder();
  const int64_t rows = rank_of(x) - 2;
  auto product = b.dot_general(x, y, dim_range(0, rows), dim_range(0, rows), rows + 1, rows)
                     .getDefiningOp<DotGeneralOp>();
  const mlir::Attribute highest = PrecisionAttr::get(b.getContext(), Precision::HIGHEST);
  product.setPrecisionConfigAttr(b.getArrayAttr({highest, highest}));
  return x.with(product.getResult());
}

Expr solve(Expr a, Expr b, Triangular form) {
  return a.with(a.builder().triangular_solve(a, b, form));
}

Expr is_diagonal(Expr like) {
  const auto index = [&](int64_t back) {
    return like.with(like.builder().iota(i32, shape_of(like), rank_of(like) - back));
  };
  return eq(index(1), index(2));
}

// A matrix of the type of `like`, in each row of which stands `vector`.
Expr as_rows(Value vector, Expr like) {
  const int64_t rank = rank_of(like);
  return like
      .with(like.builder().broadcast_in_dim(vector, shape_of(like), other_dims(rank, rank - 2)))
      .to(like.dtype());
}

// x[i, j] / (values[j] - values[i]), and zero on the diagonal.
Expr over_gaps(Expr x, Value values) {
  const Expr columns = as_rows(values, x), on_diagonal = is_diagonal(x);
  return select(on_diagonal, 0, x / select(on_diagonal, 1, columns - transposed(columns)));
}

// The rules with adjoints are simplest for d/dx + i d/dy, the conjugate of a cotangent.
Expr gradient_of(Sweep& s, Value result) { return conj(Expr(s.b, s.cotangent_or_zeros(result))); }

Expr halve_diagonal(Expr x) { return select(is_diagonal(x), 0.5 * x, x); }

void cholesky_rule(Sweep& s, CholeskyOp op) {
  const auto as_lower = [&](Expr x) { return op.getLower() ? x : transposed(x); };
  s.add(op.getA(), [&] {
    const Expr l = as_lower(Expr(s.b, op.getResult())), g = as_lower(gradient_of(s, op));
    const Expr inner = halve_diagonal(lower(matmul(adjoint(l), g)));
    const Expr outer =
        solve(l, solve(l, inner, {.transpose = Transpose::ADJOINT}), {.is_left = false});
    return conj(as_lower(halve_diagonal(lower(hermitian_sum(outer)))));
  });
}

void triangular_solve_rule(Sweep& s, TriangularSolveOp op) {
  const Expr a(s.b, op.getA()), x(s.b, op.getResult());
  const Triangular form = triangular_of(op);
  const bool is_plain = form.transpose == Transpose::NO_TRANSPOSE,
             is_adjoint = form.transpose == Transpose::ADJOINT;
  Triangular back = form;
  back.transpose = is_plain ? Transpose::TRANSPOSE : Transpose::NO_TRANSPOSE;
  const Expr g = solve(is_adjoint ? conj(a) : a, a.with(s.cotangent(op)), back);
  s.add(op.getB(), [&] { return g; });
  s.add(op.getA(), [&] {
    const Expr product = -(form.is_left ? matmul(g, transposed(x)) : matmul(transposed(x), g));
    return triangle(is_plain     ? product
                    : is_adjoint ? adjoint(product)
                                 : transposed(product),
                    form.is_lower, form.has_unit_diagonal);
  });
}

void lu_rule(Sweep& s, LuOp op) {
  const Expr lu(s.b, op.getLu()), g(s.b, s.cotangent(op.getLu()));
  const int64_t n = shape_of(lu).back(), last = rank_of(lu) - 1;
  if (matrix_rows(lu) != n)
    return s.activity.refuse(op, "the LU factors have a derivative only for a square matrix");
  s.add(op.getA(), [&] {
    const Expr l = select(is_diagonal(lu), 1, lower(lu)), u = triangle(lu, false);
    const Expr inner = lower(matmul(transposed(l), lower(g, true)), true) +
                       triangle(matmul(triangle(g, false), transposed(u)), false);
    const Expr left =
        solve(lu, inner, {.has_unit_diagonal = true, .transpose = Transpose::TRANSPOSE});
    const Expr permuted =
        solve(lu, left, {.is_left = false, .is_lower = false, .transpose = Transpose::TRANSPOSE});
    // Row i goes back to where it came from.
    const Dims batch = dim_range(0, last - 1);
    const auto numbers = ScatterDimensionNumbersAttr::get(s.b.getContext(), last, last - 1, batch,
                                                          batch, last - 1, last);
    return s.b.scatter(lu.with(0), permutation_of(s.b, op.getPivots(), n), permuted, numbers,
                       Combiner::kAdd);
  });
}

void qr_rule(Sweep& s, QrOp op) {
  if (matrix_rows(op.getA()) < shape_of(op.getA()).back()) {
    return s.activity.refuse(op, "qr has no derivative for a matrix with more columns than rows");
  }
  s.add(op.getA(), [&] {
    const Expr q(s.b, op.getQ()), r(s.b, op.getR()), by_q = gradient_of(s, q);
    const Expr m =
        matmul(r, adjoint(triangle(gradient_of(s, r), false))) - matmul(adjoint(by_q), q);
    const Expr sum = by_q + matmul(q, hermitian_sum(halve_diagonal(lower(m))));
    return conj(
        solve(r, sum, {.is_left = false, .is_lower = false, .transpose = Transpose::ADJOINT}));
  });
}

// Vectors that nothing reads are left out, so that equal values still have a derivative.
void eigh_rule(Sweep& s, EighOp op) {
  s.add(op.getA(), [&] {
    const Expr v(s.b, op.getVectors());
    Expr left = v * as_rows(s.cotangent_or_zeros(op.getValues()), v);
    if (s.cotangent(v))
      left = left + matmul(v, over_gaps(matmul(adjoint(v), gradient_of(s, v)), op.getValues()));
    return conj(matmul(left, adjoint(v)));
  });
}

void svd_rule(Sweep& s, SvdOp op) {
  s.add(op.getA(), [&]() -> Value {
    const Expr u(s.b, op.getU()), values(s.b, op.getS()), vh(s.b, op.getVh()), v = adjoint(vh);
    Expr left = u * as_rows(s.cotangent_or_zeros(values), u);
    if (!s.cotangent(u) && !s.cotangent(vh)) return conj(matmul(left, vh));
    const Expr by_u = gradient_of(s, u), by_v = adjoint(gradient_of(s, vh));
    const Expr within_u = matmul(adjoint(u), by_u), within_v = matmul(vh, by_v),
               scale = as_rows(values, within_u);
    Expr inner = hermitian_sum(over_gaps(within_u, values * values)) * scale +
                 transposed(scale) * hermitian_sum(over_gaps(within_v, values * values));
    // As in JAX, a change of a pair of vectors' phase is the left one's.
    if (is_complex(u.dtype()))
      inner = select(is_diagonal(inner), 0.5 * (within_u - conj(within_u)) / scale, inner);
    left = left + matmul(u, inner);
    if (matrix_rows(u) > matrix_rows(v))
      left = left + (by_u - matmul(u, within_u)) / as_rows(values, u);
    Expr total = matmul(left, vh);
    if (matrix_rows(u) < matrix_rows(v))
      total = total + matmul(u / as_rows(values, u), adjoint(by_v - matmul(v, within_v)));
    return conj(total);
  });
}

}  // namespace

void add_linalg_rules(Rules& rules) {
  rules.add(cholesky_rule, triangular_solve_rule, lu_rule, qr_rule, eigh_rule, svd_rule);
}

}  // namespace weft
