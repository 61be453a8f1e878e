// Factorisations and solves by the textbook, in complex doubles.

#include <complex>

#include "weft/backends/reference/elements.h"
#include "weft/backends/reference/steps.h"
#include "weft/ir/builder.h"

namespace weft::reference {
namespace {

using namespace stablehlo;
using Complex = std::complex<double>;

// A copy of one matrix of a batch.
class Matrix {
 public:
  Matrix(const Array& array, int64_t index)
      : rows(array.shape()[array.shape().size() - 2]),
        columns(array.shape().back()),
        first_(index * rows * columns) {
    for (int64_t i = 0; i < rows * columns; ++i)
      elements_.push_back(load_complex(array, first_ + i));
  }

  Complex& operator()(int64_t i, int64_t j, bool is_transposed = false) {
    return elements_[is_transposed ? j * columns + i : i * columns + j];
  }
  void fill(Complex value) { std::ranges::fill(elements_, value); }
  void store(const Array& array) const {
    for (auto [i, element] : llvm::enumerate(elements_)) store_complex(array, first_ + i, element);
  }

  const int64_t rows, columns;

 private:
  int64_t first_;
  std::vector<Complex> elements_;
};

// Real numbers stay real, also where an infinity would make an imaginary part NaN.
Complex times(Complex z, Complex w) {
  return z.imag() == 0 && w.imag() == 0 ? z.real() * w.real() : z * w;
}
Complex over(Complex z, Complex w) {
  return z.imag() == 0 && w.imag() == 0 ? z.real() / w.real() : z / w;
}

template <typename Solve>
Kernel each_matrix(mlir::Operation* op, Solve solve) {
  const mlir::Value result = op->getResult(0);
  const int64_t count =
      ir::element_count(result) == 0 ? 0 : ir::product(ir::shape_of(result).drop_back(2));
  return [=](const Call& call) {
    for (int64_t i = 0; i < count; ++i) solve(call, i);
    return absl::OkStatus();
  };
}

Kernel cholesky_kernel(CholeskyOp op) {
  return each_matrix(op, [is_upper = !op.getLower()](const Call& call, int64_t index) {
    Matrix a(call.in(), index);
    const auto l = [&](int64_t i, int64_t j) -> Complex& { return a(i, j, is_upper); };
    for (int64_t j = 0; j < a.rows; ++j) {
      for (int64_t i = j; i < a.rows; ++i) {
        for (int64_t k = 0; k < j; ++k) l(i, j) -= times(l(i, k), std::conj(l(j, k)));
      }
      if (l(j, j).real() <= 0) {
        a.fill({NAN, NAN});
        break;
      }
      l(j, j) = std::sqrt(l(j, j).real());
      for (int64_t i = j + 1; i < a.rows; ++i) {
        l(i, j) = over(l(i, j), l(j, j));
        l(j, i) = 0;
      }
    }
    a.store(call.out());
  });
}

Kernel lu_kernel(ir::LuOp op) {
  return each_matrix(op, [](const Call& call, int64_t index) {
    Matrix a(call.in(), index);
    const int64_t steps = std::min(a.rows, a.columns);
    for (int64_t j = 0; j < steps; ++j) {
      const auto size = [&](int64_t i) {
        return std::abs(a(i, j).real()) + std::abs(a(i, j).imag());
      };
      int64_t pivot = j;
      for (int64_t i = j + 1; i < a.rows; ++i) pivot = size(i) > size(pivot) ? i : pivot;
      store_bits(call.out(1), index * steps + j, pivot);
      for (int64_t c = 0; c < a.columns; ++c) std::swap(a(j, c), a(pivot, c));
      for (int64_t i = j + 1; i < a.rows; ++i) {
        if (a(j, j) != 0.0) a(i, j) = over(a(i, j), a(j, j));
        for (int64_t c = j + 1; c < a.columns; ++c) a(i, c) -= times(a(i, j), a(j, c));
      }
    }
    a.store(call.out());
  });
}

// From the right, it is the same as from the left with both sides transposed.
Kernel triangular_solve_kernel(TriangularSolveOp op) {
  return each_matrix(op, [form = ir::triangular_of(op)](const Call& call, int64_t index) {
    Matrix a(call.in(0), index), b(call.in(1), index);
    const bool is_transposed = (form.transpose != Transpose::NO_TRANSPOSE) == form.is_left;
    const auto row_at = [&](int64_t step) {
      return form.is_lower != is_transposed ? step : a.rows - 1 - step;
    };
    const auto coefficient = [&](int64_t i, int64_t j) {
      const Complex stored = a(row_at(i), row_at(j), is_transposed);
      return form.transpose == Transpose::ADJOINT ? std::conj(stored) : stored;
    };
    for (int64_t c = 0; c < (form.is_left ? b.columns : b.rows); ++c) {
      const auto x = [&](int64_t i) -> Complex& { return b(row_at(i), c, !form.is_left); };
      for (int64_t i = 0; i < a.rows; ++i) {
        for (int64_t j = 0; j < i; ++j) x(i) -= times(coefficient(i, j), x(j));
        if (!form.has_unit_diagonal) x(i) = over(x(i), coefficient(i, i));
      }
    }
    b.store(call.out());
  });
}

}  // namespace

Kernel linalg_kernel(mlir::Operation* op) {
  return llvm::TypeSwitch<mlir::Operation*, Kernel>(op)
      .Case(cholesky_kernel)
      .Case(lu_kernel)
      .Case(triangular_solve_kernel)
      .Default(nullptr);
}

}  // namespace weft::reference
