#include "weft/passes/fusion/causal_mask.h"

#include "weft/passes/fusion/stages.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;

Operation* skip_views(IndexSpace& space, Value value, Index& index) {
  Operation* op = value.getDefiningOp();
  for (; op && is_view(op) && !isa<DynamicSliceOp>(op); op = op->getOperand(0).getDefiningOp()) {
    index = operand_index(space, op, index);
  }
  return op;
}

class MaskReader {
 public:
  std::optional<int64_t> diagonal_of(Value mask, int64_t rows, int64_t columns) {
    const ir::Dims shape = {element_count(mask) / (rows * columns), rows, columns};
    const Index index = space_.add_variables(shape);
    row_ = index[1];
    column_ = index[2];
    return bound(mask,
                 space_.delinearize((index[0] * rows + row_) * columns + column_, shape_of(mask)));
  }

 private:
  std::optional<IndexExpr> counter(Value value, Index index) {
    auto iota = dyn_cast_if_present<IotaOp>(skip_views(space_, value, index));
    if (!iota || size_of(ir::dtype_of(iota)) < 4 || !is_integer(ir::dtype_of(iota)))
      return std::nullopt;
    return index[iota.getIotaDimension()];
  }

  std::optional<int64_t> bound(Value mask, Index index) {
    Operation* op = skip_views(space_, mask, index);
    if (op == nullptr || !is_inlined_in_fusion(op->getResult(0))) return std::nullopt;
    if (isa<AndOp>(op)) {
      const std::optional<int64_t> first = bound(op->getOperand(0), index);
      return first || op->getOperand(0) == op->getOperand(1) ? first
                                                             : bound(op->getOperand(1), index);
    }
    if (auto select = dyn_cast<SelectOp>(op); select && ir::splat_value(select.getOnFalse()) == 0) {
      return bound(select.getPred(), index);
    }
    auto compare = dyn_cast<CompareOp>(op);
    if (!compare) return std::nullopt;
    const auto lhs = counter(compare.getLhs(), index), rhs = counter(compare.getRhs(), index);
    using enum ComparisonDirection;
    const ComparisonDirection direction = compare.getComparisonDirection();
    if (!lhs || !rhs || direction == EQ || direction == NE) return std::nullopt;
    const IndexExpr slack = (*lhs - *rhs) * (direction == GE || direction == GT ? 1 : -1) -
                            (direction == GT || direction == LT);
    const IndexExpr offset = slack - row_ + column_;
    return offset.terms().empty() && offset.constant() >= 0 ? std::optional(offset.constant())
                                                            : std::nullopt;
  }

  IndexSpace space_;
  IndexExpr row_, column_;
};

}  // namespace

std::optional<int64_t> diagonal_of(Value mask, int64_t rows, int64_t columns) {
  return MaskReader().diagonal_of(mask, rows, columns);
}

std::optional<Diagonal> diagonal_of(SelectOp select) {
  const auto sizes =
      llvm::filter_to_vector(shape_of(select), [](int64_t size) { return size != 1; });
  if (sizes.size() < 2 || !is_float(ir::dtype_of(select))) return std::nullopt;
  const int64_t rows = sizes[sizes.size() - 2], columns = sizes.back();
  const std::optional<int64_t> offset = diagonal_of(select.getPred(), rows, columns);
  return offset ? std::optional(Diagonal{rows, columns, *offset}) : std::nullopt;
}

bool is_uniform_in_rows(Value tensor, int64_t columns) {
  IndexSpace space;
  const int row = space.add_variable({0, element_count(tensor) / columns - 1});
  const int column = space.add_variable({0, columns - 1});
  Index index = space.delinearize(IndexExpr::of_atom(row) * columns + IndexExpr::of_atom(column),
                                  shape_of(tensor));
  skip_views(space, tensor, index);
  return llvm::none_of(index, [&](const IndexExpr& i) {
    return i.coefficient_of(column) != 0 || space.divides(i, column);
  });
}

}  // namespace weft
