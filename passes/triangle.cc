#include "weft/passes/triangle.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;

// What a value is, right of the diagonal.
enum class Tail : uint8_t { unknown, zero, huge_negative };

class MaskReader {
 public:
  // If `mask` is false wherever column > line + offset: that offset.
  std::optional<int64_t> diagonal_of(Value mask, int64_t lines, int64_t columns) {
    const auto variable = [&](int64_t count) {
      return IndexExpr::of_atom(space_.add_variable({0, count - 1}));
    };
    line_ = variable(lines);
    column_ = variable(columns);
    const IndexExpr matrix = variable(element_count(mask) / (lines * columns));
    return bound(mask,
                 space_.delinearize((matrix * lines + line_) * columns + column_, shape_of(mask)));
  }

 private:
  Operation* skip_views(Value value, Index& index) {
    Operation* op = value.getDefiningOp();
    for (; op && is_view(op) && !isa<DynamicSliceOp>(op); op = op->getOperand(0).getDefiningOp()) {
      index = operand_index(space_, op, index);
    }
    return op;
  }

  std::optional<IndexExpr> counter(Value value, Index index) {
    auto iota = dyn_cast_if_present<IotaOp>(skip_views(value, index));
    if (!iota || size_of(ir::dtype_of(iota)) < 4 || !is_integer(ir::dtype_of(iota)))
      return std::nullopt;
    return index[iota.getIotaDimension()];
  }

  std::optional<int64_t> bound(Value mask, Index index) {
    Operation* op = skip_views(mask, index);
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
    const IndexExpr offset = slack - line_ + column_;
    return offset.terms().empty() && offset.constant() >= 0 ? std::optional(offset.constant())
                                                            : std::nullopt;
  }

  IndexSpace space_;
  IndexExpr line_, column_;
};

class TriangleFinder {
 public:
  explicit TriangleFinder(Triangle triangle) : triangle_(std::move(triangle)) {}

  std::optional<Triangle> check(ir::FusionOp fusion) {
    for (Operation& op : fusion.getBody().front().without_terminator()) {
      if (has_masked_size(op.getResult(0))) tails_[op.getResult(0)] = tail_of(&op);
      if (op.hasAttr(kStageAttribute) && !admit(&op)) return std::nullopt;
    }
    const auto is_cut_short = [&](Value result) {
      return triangle_.producers.contains(result.getDefiningOp());
    };
    if (llvm::any_of(ir::returned_by(fusion.getBody()), is_cut_short)) return std::nullopt;
    return std::move(triangle_);
  }

 private:
  bool has_masked_size(Value value) const { return element_count(value) == triangle_.size; }

  Tail tail_of(Operation* op) const {
    const auto tail = [&](int operand) { return tails_.lookup(op->getOperand(operand)); };
    const auto zero_if = [](bool holds) { return holds ? Tail::zero : Tail::unknown; };
    if (!is_float(ir::dtype_of(op->getResult(0)))) return Tail::unknown;
    if (auto select = dyn_cast<SelectOp>(op)) {
      const std::optional<ir::Number> fill = ir::splat_value(select.getOnFalse());
      const std::optional<int64_t> offset =
          MaskReader().diagonal_of(select.getPred(), triangle_.lines, triangle_.columns);
      if (!fill || !offset || *offset > triangle_.offset) return Tail::unknown;
      return *fill <= -0x1p99 ? Tail::huge_negative : zero_if(*fill == 0);
    }
    if (isa<ReshapeOp, ConvertOp>(op)) return tail(0);
    // Less the maximum of its line, as in a softmax.
    if (isa<SubtractOp>(op) && tail(0) == Tail::huge_negative)
      return is_line_maximum(op->getOperand(1)) ? tail(0) : Tail::unknown;
    if (isa<ExpOp>(op)) return zero_if(tail(0) == Tail::huge_negative);
    if (isa<MulOp>(op)) return zero_if(tail(0) == Tail::zero || tail(1) == Tail::zero);
    if (isa<AddOp, SubtractOp>(op)) return zero_if(tail(0) == Tail::zero && tail(1) == Tail::zero);
    return zero_if(isa<DivOp, NegOp>(op) && tail(0) == Tail::zero);
  }

  bool is_line_maximum(Value value) const {
    Operation* op = value.getDefiningOp();
    if (isa_and_present<BroadcastInDimOp, ReshapeOp, MaxOp>(op)) {
      return is_line_maximum(op->getOperand(isa<MaxOp>(op) && splat_of(op->getOperand(0)) ? 1 : 0));
    }
    return isa_and_present<ReduceOp>(op) && triangle_.absorbers.contains(op) &&
           tails_.lookup(op->getOperand(0)) == Tail::huge_negative;
  }

  bool absorbs(Operation* root) const {
    if (root->getNumOperands() == 0) return false;
    const Tail tail = tails_.lookup(root->getOperand(0));
    if (auto reduce = dyn_cast<ReduceOp>(root)) {
      const ReduceLayout layout(reduce);
      const std::optional<ir::Combiner> combiner = commutative_combiner(reduce);
      return layout.innermost == triangle_.columns && layout.reduced == layout.innermost &&
             contiguous_run(root->getOperand(0), is_inlined_in_fusion) % triangle_.columns == 0 &&
             (tail == Tail::zero ? combiner == ir::Combiner::kAdd
                                 : tail == Tail::huge_negative && combiner == ir::Combiner::kMax);
    }
    auto dot = dyn_cast<DotGeneralOp>(root);
    return dot && tail == Tail::zero && shape_of(dot.getLhs()).back() == triangle_.columns &&
           MatmulLayout(dot).lhs_transposed == MatmulLayout(dot).accumulates();
  }

  // False if the root reads a part that would be skipped.
  bool admit(Operation* root) {
    const auto is_skipped = [&](Value leaf) {
      return triangle_.producers.contains(leaf.getDefiningOp());
    };
    const auto reads_safely = [&](Value input, bool in_step) {
      bool is_safe = in_step || !is_skipped(input);
      if (!is_inlined_in_fusion(input)) return is_safe;
      for_each_leaf(input.getDefiningOp(), is_inlined_in_fusion, [&](Value leaf, Access access) {
        is_safe &= !is_skipped(leaf) || (in_step && access.identity);
      });
      return is_safe;
    };
    const bool is_absorber = absorbs(root);
    const bool is_pointwise = is_elementwise(root) || isa<ReshapeOp>(root);
    auto dot = dyn_cast<DotGeneralOp>(root);
    const bool is_producer = !is_absorber && has_masked_size(root->getResult(0));
    if (is_producer &&
        (dot ? MatmulLayout(dot).n != triangle_.columns || MatmulLayout(dot).accumulates()
             : !is_pointwise ||
                   contiguous_run(root, is_inlined_in_fusion) % triangle_.columns != 0)) {
      return false;
    }
    bool is_safe = root->getNumRegions() == 0 || is_absorber;
    if (!is_safe) {
      is_safe = true;
      for_each_leaf(root, is_inlined_in_fusion,
                    [&](Value leaf, Access) { is_safe &= !is_skipped(leaf); });
    }
    for (auto [i, input] : llvm::enumerate(root->getOperands())) {
      is_safe &= reads_safely(input, is_absorber ? i == 0 : is_producer && is_pointwise);
    }
    if (is_absorber) triangle_.absorbers.insert(root);
    if (is_producer) triangle_.producers.insert(root);
    return is_safe;
  }

  Triangle triangle_;
  llvm::DenseMap<Value, Tail> tails_;
};

}  // namespace

IndexExpr Triangle::needed_columns(IndexSpace& space, const IndexExpr& row, int64_t rows) const {
  const int64_t row_lines = size / columns / rows;
  return space.mod(row * row_lines, lines) + (row_lines + offset);
}

std::optional<Triangle> find_triangle(ir::FusionOp fusion, int64_t rows, int64_t unit) {
  for (SelectOp select : fusion.getBody().getOps<SelectOp>()) {
    const auto sizes =
        llvm::filter_to_vector(shape_of(select), [](int64_t size) { return size != 1; });
    if (sizes.size() < 2 || !is_float(ir::dtype_of(select))) continue;
    const int64_t lines = sizes.end()[-2], columns = sizes.back();
    if (const std::optional<int64_t> offset =
            MaskReader().diagonal_of(select.getPred(), lines, columns)) {
      const int64_t all_lines = element_count(select) / columns, row_lines = all_lines / rows;
      if (all_lines % rows != 0 || lines % row_lines != 0 || lines == row_lines ||
          columns % unit != 0)
        return std::nullopt;
      Triangle triangle;
      std::tie(triangle.size, triangle.lines, triangle.columns, triangle.offset) =
          std::tuple(element_count(select), lines, columns, *offset);
      return TriangleFinder(std::move(triangle)).check(fusion);
    }
  }
  return std::nullopt;
}

}  // namespace weft
