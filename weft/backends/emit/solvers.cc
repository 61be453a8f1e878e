// The arithmetic is that of LAPACK's unblocked routines, which multiply by a pivot's reciprocal.

#include "weft/backends/emit/solvers.h"

namespace weft {
namespace {

using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;

// Up to this size the loops are written out, and the matrix stays in registers.
constexpr int64_t kMaxUnrolled = 6;

// Factors a copy of the matrix on the stack, whose elements are vectors across the batch.
class Factorizer {
 public:
  Factorizer(const StageContext& k, Operation* op, IndexExpr matrix)
      : k_(k),
        b_(k.b),
        op_(op),
        matrix_(std::move(matrix)),
        rows_(ir::matrix_rows(op->getOperand(0))),
        columns_(shape_of(op->getOperand(0)).back()),
        width_(k.nest.width_of(matrix_)),
        is_unrolled_(std::max(rows_, columns_) <= kMaxUnrolled),
        type_(k.elements.ops().register_type(ir::dtype_of(op->getOperand(0)))),
        // Vectors of an odd width are padded.
        pitch_(std::bit_ceil<uint64_t>(width_)),
        work_(b_.allocate_on_stack(rows_ * columns_ * pitch_ * type_.getIntOrFloatBitWidth() / 8)) {
  }

  void cholesky() const {
    each(0, rows_,
         [&](const IndexExpr& i) { each(0, i + 1, [&](const IndexExpr& j) { copy_in(i, j); }); });
    const Value fails =
        fold(0, rows_, b_.splat(b_.constant(b_.integer_type(1), 0), width_),
             [&](const IndexExpr& j, ValueRange so_far) {
               const Value pivot = get(j, j), root = b_.unary(Unary::sqrt, pivot),
                           inverse = b_.div(1, root);
               set(j, j, root);
               each(j + 1, rows_, [&](const IndexExpr& i) {
                 const Value factor = b_.mul(get(i, j), inverse);
                 set(i, j, factor);
                 each(j + 1, i + 1, [&](const IndexExpr& c) { subtract(i, c, factor, get(c, j)); });
               });
               return Values{b_.bit_or(so_far[0], b_.compare(pivot, Relation::le, 0))};
             })[0];
    const Value beyond = b_.select(fails, NAN, b_.constant(type_, 0));
    each(0, rows_, [&](const IndexExpr& i) {
      each(0, i + 1, [&](const IndexExpr& j) { copy_out(i, j, b_.select(fails, NAN, get(i, j))); });
      each(i + 1, rows_, [&](const IndexExpr& j) { copy_out(i, j, beyond); });
    });
  }

  void lu() const {
    const int64_t steps = std::min(rows_, columns_);
    each(0, rows_, [&](const IndexExpr& i) {
      each(0, columns_, [&](const IndexExpr& j) { copy_in(i, j); });
    });
    each(0, steps, [&](const IndexExpr& j) {
      const Value row = find_pivot(j);
      k_.produce(op_->getResult(1), matrix_ * steps + j, row);
      swap_rows(j, row);
      const Value pivot = get(j, j);
      const Value inverse = b_.div(1, b_.select(b_.compare(pivot, Relation::eq, 0), 1, pivot));
      each(j + 1, rows_, [&](const IndexExpr& i) {
        const Value factor = b_.mul(get(i, j), inverse);
        set(i, j, factor);
        each(j + 1, columns_, [&](const IndexExpr& c) { subtract(i, c, factor, get(j, c)); });
      });
    });
    each(0, rows_, [&](const IndexExpr& i) {
      each(0, columns_, [&](const IndexExpr& j) { copy_out(i, j, get(i, j)); });
    });
  }

 private:
  Values fold(const IndexExpr& begin, const IndexExpr& end, ValueRange inits,
              LoopNest::Body body) const {
    if (!is_unrolled_) {
      return k_.nest.loop(k_.nest.value_of(begin), k_.nest.value_of(end),
                          {0, std::max(rows_, columns_) - 1}, inits, body);
    }
    Values carries(inits);
    for (int64_t i = begin.constant(); i < end.constant(); ++i) carries = body(i, Values(carries));
    return carries;
  }

  void each(const IndexExpr& begin, const IndexExpr& end, LoopNest::PlainBody body) const {
    fold(begin, end, {}, [&](const IndexExpr& i, ValueRange) {
      body(i);
      return Values();
    });
  }

  Value address(const IndexExpr& i, const IndexExpr& j) const {
    return b_.advance(work_, type_, k_.nest.value_of((i * columns_ + j) * pitch_));
  }
  Value get(const IndexExpr& i, const IndexExpr& j) const {
    return b_.load(address(i, j), type_, width_);
  }
  void set(const IndexExpr& i, const IndexExpr& j, Value x) const {
    b_.store(b_.splat(x, width_), address(i, j));
  }
  void subtract(const IndexExpr& i, const IndexExpr& j, Value x, Value y) const {
    set(i, j, b_.fma(b_.unary(Unary::negate, x), y, get(i, j)));
  }

  void copy_in(const IndexExpr& i, const IndexExpr& j) const {
    const Value a = op_->getOperand(0);
    set(i, j, k_.elements.element(a, k_.matrix_index(a, matrix_, i, j)));
  }
  void copy_out(const IndexExpr& i, const IndexExpr& j, Value x) const {
    k_.produce(op_->getResult(0), (matrix_ * rows_ + i) * columns_ + j, x);
  }

  Value number(const IndexExpr& row) const {
    return b_.splat(b_.convert(k_.nest.value_of(row), b_.integer_type(32)), width_);
  }

  // The first row, from j down, with the largest element in column j.
  Value find_pivot(const IndexExpr& j) const {
    const auto size = [&](const IndexExpr& i) { return b_.unary(Unary::abs, get(i, j)); };
    return fold(j + 1, rows_, {number(j), size(j)}, [&](const IndexExpr& i, ValueRange best) {
      const Value own = size(i), wins = b_.compare(own, Relation::gt, best[1]);
      return Values{b_.select(wins, number(i), best[0]), b_.select(wins, own, best[1])};
    })[0];
  }

  // Each lane may want another row.
  void swap_rows(const IndexExpr& j, Value row) const {
    each(j + 1, rows_, [&](const IndexExpr& i) {
      const Value swaps = b_.compare(row, Relation::eq, number(i));
      k_.nest.when(is_unrolled_ ? Value() : b_.any(swaps), [&] {
        each(0, columns_, [&](const IndexExpr& c) {
          const Value upper = get(j, c), lower = get(i, c);
          set(j, c, b_.select(swaps, lower, upper));
          set(i, c, b_.select(swaps, upper, lower));
        });
      });
    });
  }

  const StageContext& k_;
  CodeBuilder& b_;
  Operation* const op_;
  const IndexExpr matrix_;
  const int64_t rows_, columns_, width_;
  const bool is_unrolled_;
  const mlir::Type type_;
  const int64_t pitch_;
  const Value work_;
};

// Written out, with the unknowns in registers.
void substitute(const StageContext& k, stablehlo::TriangularSolveOp op, const IndexExpr& matrix,
                const IndexExpr& columns) {
  const Value a = op.getA(), right = op.getB();
  const int64_t n = ir::matrix_rows(a);
  const bool is_transposed = op.getTransposeA() != stablehlo::Transpose::NO_TRANSPOSE;
  const auto row_at = [&](int64_t step) {
    return op.getLower() != is_transposed ? step : n - 1 - step;
  };
  const auto coefficient = [&](int64_t i, int64_t j) {
    return k.elements.element(
        a, k.matrix_index(a, matrix, row_at(is_transposed ? j : i), row_at(is_transposed ? i : j)));
  };
  Values known;
  for (int64_t i = 0; i < n; ++i) {
    Value x = k.elements.element(right, k.matrix_index(right, matrix, row_at(i), columns));
    for (int64_t j = 0; j < i; ++j)
      x = k.b.fma(k.b.unary(Unary::negate, coefficient(i, j)), known[j], x);
    known.push_back(op.getUnitDiagonal() ? x : k.b.mul(x, k.b.div(1, coefficient(i, i))));
    k.produce(op, (matrix * n + row_at(i)) * shape_of(right).back() + columns, known.back());
  }
}

}  // namespace

int64_t solver_columns(Operation* op) {
  return isa<stablehlo::TriangularSolveOp>(op) ? shape_of(op->getResult(0)).back() : 1;
}

void emit_solver(const StageContext& k, Operation* op, const IndexExpr& matrix,
                 const IndexExpr& columns) {
  if (auto solve = dyn_cast<stablehlo::TriangularSolveOp>(op))
    return substitute(k, solve, matrix, columns);
  const Factorizer factorizer(k, op, matrix);
  if (isa<ir::LuOp>(op)) return factorizer.lu();
  factorizer.cholesky();
}

}  // namespace weft
