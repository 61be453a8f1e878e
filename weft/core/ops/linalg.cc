#include "weft/core/linalg.h"

#include "weft/core/internal/op.h"
#include "weft/core/internal/primitives.h"
#include "weft/core/internal/trace.h"
#include "weft/passes/analysis/index_ops.h"

namespace weft::linalg {
namespace {

using namespace detail;
using stablehlo::Transpose;

Tensor transposed(const Tensor& a) { return swapaxes(a, -1, -2); }
Tensor adjoint(const Tensor& a) { return conj(transposed(a)); }
Shape batch_of(const Tensor& a) { return {a.shape().begin(), a.shape().end() - 2}; }

Shape extended(Shape batch, std::initializer_list<int64_t> core) {
  batch.insert(batch.end(), core);
  return batch;
}

Tensor matrices(const Tensor& a) {
  if (a.rank() < 2) fail("needs matrices, not ", type_string(a));
  return cast(a, float_dtype(a.dtype()));
}

Tensor square_matrices(const Tensor& a) {
  if (a.rank() < 2 || a.dim(-1) != a.dim(-2)) fail("needs square matrices, not ", type_string(a));
  return matrices(a);
}

Tensor hermitian(const Tensor& given) {
  const Tensor a = square_matrices(given);
  return (a + adjoint(a)) / 2;
}

// Each result is given by its dtype and its last axes.
template <typename Op>
Tensors factor(const Tensor& a, std::initializer_list<std::pair<DType, ir::Dims>> results) {
  Trace& trace = Trace::current();
  const mlir::Value operand = trace.value_of(a);
  ir::Builder& b = trace.builder();
  llvm::SmallVector<mlir::Type> types;
  for (const auto& [dtype, core] : results)
    types.push_back(b.type(dtype, ir::join(batch_of(a), core)));
  return trace.wrap(Op::create(b, types, operand)->getResults());
}

Tensor substitute(const Tensor& a, const Tensor& b, ir::Triangular form) {
  Trace& trace = Trace::current();
  const ir::Values operands = trace.values_of({a, b});
  return trace.wrap(trace.builder().triangular_solve(operands[0], operands[1], form));
}

Tensor diagonal(const Tensor& a) { return sum(where(eye(a.dim(-1), boolean), a, 0), -1); }

class Lu {
 public:
  explicit Lu(const Tensor& a)
      : factors_(factor<ir::LuOp>(a, {{a.dtype(), {a.dim(-1), a.dim(-1)}}, {i32, {a.dim(-1)}}})) {}

  Tensor solve(const Tensor& b) const {
    const Tensor permuted =
        take_along_axis(b, broadcast_to(expand_dims(permutation(), -1), b.shape()), -2);
    return substitute(factors_[0], substitute(factors_[0], permuted, {.has_unit_diagonal = true}),
                      {.is_lower = false});
  }

  Tensor solve_transposed(const Tensor& b) const {
    const Tensor half =
        substitute(factors_[0], b, {.is_lower = false, .transpose = Transpose::TRANSPOSE});
    const Tensor permuted = substitute(
        factors_[0], half, {.has_unit_diagonal = true, .transpose = Transpose::TRANSPOSE});
    return take_along_axis(permuted,
                           broadcast_to(expand_dims(argsort(permutation()), -1), b.shape()), -2);
  }

  // The determinant is the product of these. Each swap of two rows changes a sign.
  Tensor signed_pivots() const {
    const Tensor pivots = diagonal(factors_[0]);
    return where(factors_[1] == arange(pivots.dim(-1)), pivots, -pivots);
  }

 private:
  Tensor permutation() const {
    Trace& trace = Trace::current();
    const mlir::Value pivots = trace.value_of(factors_[1]);
    return trace.wrap(permutation_of(trace.builder(), pivots, factors_[1].dim(-1)));
  }

  Tensors factors_;
};

// Gives `body` matrices of one dtype and one batch, with as many rows each.
Tensor system_op(const char* name, const Operand& a, const Operand& b, const Attributes& attributes,
                 absl::FunctionRef<Tensor(const Tensor&, const Tensor&)> body) {
  return run_op(name, {a, b}, attributes, [&](const Tensor& given_a, const Tensor& given_b) {
    const DType dtype = float_dtype(common_dtype({given_a, given_b}));
    const Tensor left = matrices(cast(given_a, dtype));
    const Tensor right = cast(given_b.rank() == 1 ? expand_dims(given_b, 1) : given_b, dtype);
    if (right.rank() < 2 || right.dim(-2) != left.dim(-2)) {
      fail(type_string(given_a), " and ", type_string(given_b), " differ in their rows");
    }
    const Shape batch =
        broadcast_shapes({zeros(batch_of(left), dtype), zeros(batch_of(right), dtype)});
    const auto spread = [&](const Tensor& x) {
      return broadcast(x, extended(batch, {x.dim(-2), x.dim(-1)}));
    };
    const Tensor x = body(spread(left), spread(right));
    return given_b.rank() == 1 ? squeeze(x, -1) : x;
  });
}

Tensors factor_op(const char* name, const Operand& a,
                  absl::FunctionRef<Tensors(const Tensor&)> body) {
  return run_program(name, a.where(), {tensor_of(a)}, {},
                     [&](const Tensors& given) { return body(strong(given[0])); });
}

}  // namespace

Tensor solve(const Operand& a, const Operand& b) {
  return system_op("solve", a, b, {}, [](const Tensor& given_a, const Tensor& given_b) {
    const Tensors inputs = {primitive::watch(square_matrices(given_a)), primitive::watch(given_b)};
    const Lu lu(inputs[0]);
    const Tensor x = lu.solve(inputs[1]);
    // One more solve, in place of the derivative of the factors.
    return primitive::custom_vjp({x}, inputs, [&](const Tensors& g) {
      const Tensor by_b = lu.solve_transposed(g[0]);
      return Tensors{-matmul(by_b, transposed(x)), by_b};
    })[0];
  });
}

Tensor inv(const Operand& a) {
  return run_array_op("inv", a, {}, [](const Tensor& given) {
    const Tensor square = square_matrices(given);
    return solve(square, eye(square.dim(-1), square.dtype()));
  });
}

Tensor solve_triangular(const Operand& a, const Operand& b, TriangularOptions options) {
  return system_op(
      "solve_triangular", a, b, {options.lower, options.transpose, options.unit_diagonal},
      [&](const Tensor& left, const Tensor& right) {
        return substitute(
            square_matrices(left), right,
            {.is_lower = options.lower,
             .has_unit_diagonal = options.unit_diagonal,
             .transpose = options.transpose ? Transpose::TRANSPOSE : Transpose::NO_TRANSPOSE});
      });
}

Tensor lstsq(const Operand& a, const Operand& b, std::optional<double> rcond) {
  return system_op("lstsq", a, b, rcond, [&](const Tensor& left, const Tensor& right) {
    const auto [u, s, vh] = svd(left);
    const double precision = std::ldexp(1, -describe_dtype(s.dtype()).format.mantissa_bits);
    const double share = rcond.value_or(precision * std::max(left.dim(-1), left.dim(-2)));
    const Tensor counts = (s > 0) & (s >= share * slice(s, -1, 0, 1));
    const Tensor inverse = where(counts, 1 / where(counts, s, 1), 0);
    return matmul(adjoint(vh), expand_dims(inverse, -1) * matmul(adjoint(u), right));
  });
}

Tensor cholesky(const Operand& a) {
  return run_array_op("cholesky", a, {}, [](const Tensor& given) {
    Trace& trace = Trace::current();
    const mlir::Value operand = trace.value_of(hermitian(given));
    return tril(trace.wrap(trace.builder().cholesky(operand)));
  });
}

std::pair<Tensor, Tensor> eigh(const Operand& a) {
  const Tensors results = factor_op("eigh", a, [](const Tensor& given) {
    const Tensor x = hermitian(given);
    return factor<ir::EighOp>(
        x, {{real_dtype(x.dtype()), {x.dim(-1)}}, {x.dtype(), {x.dim(-1), x.dim(-1)}}});
  });
  return {results[0], results[1]};
}

std::pair<Tensor, Tensor> qr(const Operand& a) {
  const Tensors results = factor_op("qr", a, [](const Tensor& given) {
    const Tensor x = matrices(given);
    const int64_t m = x.dim(-2), n = x.dim(-1), k = std::min(m, n);
    return factor<ir::QrOp>(x, {{x.dtype(), {m, k}}, {x.dtype(), {k, n}}});
  });
  return {results[0], results[1]};
}

std::tuple<Tensor, Tensor, Tensor> svd(const Operand& a) {
  const Tensors results = factor_op("svd", a, [](const Tensor& given) {
    const Tensor x = matrices(given);
    const int64_t m = x.dim(-2), n = x.dim(-1), k = std::min(m, n);
    return factor<ir::SvdOp>(
        x, {{x.dtype(), {m, k}}, {real_dtype(x.dtype()), {k}}, {x.dtype(), {k, n}}});
  });
  return {results[0], results[1], results[2]};
}

Tensor det(const Operand& a) {
  return run_array_op("det", a, {}, [](const Tensor& given) {
    return prod(Lu(square_matrices(given)).signed_pivots(), -1);
  });
}

std::pair<Tensor, Tensor> slogdet(const Operand& a) {
  const Tensors results = factor_op("slogdet", a, [](const Tensor& given) {
    const Tensor pivots = Lu(square_matrices(given)).signed_pivots(), sizes = abs(pivots);
    // Unlike sign(), this has the derivative of a complex number's phase.
    return Tensors{prod(pivots / where(sizes == 0, 1, sizes), -1), sum(log(sizes), -1)};
  });
  return {results[0], results[1]};
}

Tensor norm(const Operand& x, const Axes& axes, bool keepdims) {
  return run_array_op("norm", x, {axes.list(), keepdims}, [&](const Tensor& given) {
    const DType dtype = float_dtype(given.dtype());
    const Tensor wide = cast(given, promote(dtype, f32));
    return cast(sqrt(sum(real(wide * conj(wide)), axes, keepdims)), real_dtype(dtype));
  });
}

}  // namespace weft::linalg
