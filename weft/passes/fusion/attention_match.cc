#include "weft/passes/fusion/attention_match.h"

#include "weft/passes/analysis/layouts.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;

bool is_relabelling(Operation* op) {
  return isa_and_present<ConvertOp, ReshapeOp, TransposeOp>(op);
}

bool is_lowest(Value x) { return ir::splat_value(x) == -INFINITY; }

// Whether `x` is a view of the maximum of each row of `logits`.
bool is_row_maximum(Value x, Value logits) {
  Operation* op = x.getDefiningOp();
  if (isa_and_present<BroadcastInDimOp, ReshapeOp, TransposeOp>(op))
    return is_row_maximum(op->getOperand(0), logits);
  if (auto larger = dyn_cast_if_present<MaxOp>(op)) {
    return is_lowest(larger.getLhs())
               ? is_row_maximum(larger.getRhs(), logits)
               : is_lowest(larger.getRhs()) && is_row_maximum(larger.getLhs(), logits);
  }
  auto reduce = dyn_cast_if_present<ReduceOp>(op);
  return reduce && ir::combiner_of(reduce.getBody()) == ir::Combiner::kMax &&
         is_lowest(reduce.getInitValues()[0]) &&
         strip_reshapes(reduce.getInputs()[0]) == strip_reshapes(logits);
}

}  // namespace

AttentionMatch::AttentionMatch(DotGeneralOp dot)
    : scores(dot),
      batch(MatmulLayout(dot).batch),
      queries(MatmulLayout(dot).m),
      keys(MatmulLayout(dot).n) {}

bool AttentionMatch::is_over_keys(const Matmul& product) {
  const bool has_depth_first = product.side == 1 || MatmulLayout(product.op).lhs_transposed;
  return has_depth_first == product.has_keys_first;
}

std::optional<AttentionMatch> AttentionMatch::of(DotGeneralOp scores) {
  AttentionMatch match(scores);
  if (!is_float(ir::dtype_of(scores)) || match.keys < 2 || match.queries < 2 ||
      !match.follow_scores() || !match.find_softmax())
    return std::nullopt;
  for (const Matmul& product : match.products_) {
    const Value factor = product.op->getOperand(product.side);
    if (ir::dtype_of(product.op->getResult(0)) != ir::dtype_of(scores) ||
        !match.is_elementwise_in(factor, true))
      return std::nullopt;
    if (!match.output && is_over_keys(product) && match.is_weights(factor)) {
      match.output = product;
    } else {
      match.gradients.push_back(product);
    }
  }
  if (!match.gradients.empty() && !match.find_cotangent()) return std::nullopt;
  return match;
}

// Nothing if the op mixes rows, or its operands are laid out differently.
std::optional<PermutedLayout> AttentionMatch::layout_after(Operation* op) const {
  if (op->getNumResults() != 1) return std::nullopt;
  const Value result = op->getResult(0),
              input = *llvm::find_if(op->getOperands(), [&](Value x) { return in_chain(x); });
  const PermutedLayout &layout = layout_of(input), key_digit(keys, 1);
  if (auto transpose = dyn_cast<TransposeOp>(op))
    return layout.transposed(shape_of(input), transpose.getPermutation());
  if (auto reduce = dyn_cast<ReduceOp>(op)) {
    const auto parts = is_whole(input) ? layout.by_dims({batch * queries, keys}) : std::nullopt;
    const bool is_along_keys = parts && (*parts)[1] == key_digit &&
                               shape_of(input).back() == keys &&
                               reduce.getDimensions() == ir::DimsRef(ir::rank_of(input) - 1);
    return is_along_keys ? std::optional((*parts)[0]) : std::nullopt;
  }
  if (auto broadcast = dyn_cast<BroadcastInDimOp>(op)) {
    const ir::DimsRef dims = broadcast.getBroadcastDimensions();
    const bool is_along_keys =
        !is_whole(input) && is_whole(result) && shape_of(result).back() == keys &&
        llvm::is_sorted(dims) &&
        (!llvm::is_contained(dims, ir::rank_of(result) - 1) || shape_of(input).back() == 1);
    return is_along_keys ? std::optional(layout.then(key_digit)) : std::nullopt;
  }
  const auto agrees = [&](Value x) { return !in_chain(x) || layout_of(x) == layout; };
  const bool is_plain = is_elementwise(op) || isa<ReshapeOp>(op);
  return is_plain && llvm::all_of(op->getOperands(), agrees) ? std::optional(layout) : std::nullopt;
}

auto AttentionMatch::describe(DotGeneralOp op, int side, Value whole,
                              const PermutedLayout& layout) const -> std::optional<Matmul> {
  const ir::DimsRef shape = shape_of(whole);
  if (!is_whole(whole) || product(shape.drop_back(2)) != batch) return std::nullopt;
  const auto parts = layout.by_dims({batch, ir::matrix_rows(whole), shape.back()});
  if (!parts) return std::nullopt;
  const bool has_keys_first = (*parts)[1] == PermutedLayout(keys, 1);
  const PermutedLayout& rows = (*parts)[has_keys_first ? 2 : 1];
  if ((*parts)[has_keys_first ? 1 : 2] != PermutedLayout(keys, 1) ||
      !rows.is_within(keys, queries * keys))
    return std::nullopt;
  return Matmul{op, side, has_keys_first, (*parts)[0], rows};
}

// Finds all that follows from the scores, as far as the matmuls that read it.
bool AttentionMatch::follow_scores() {
  const auto is_earlier = [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); };
  std::set<Operation*, decltype(is_earlier)> pending;
  const auto add = [&](Value value, const PermutedLayout& layout) {
    layouts_[value] = layout;
    const auto is_here = [&](Operation* user) { return user->getBlock() == scores->getBlock(); };
    if (!llvm::all_of(value.getUsers(), is_here)) return false;
    pending.insert(value.user_begin(), value.user_end());
    return true;
  };
  if (!add(scores, PermutedLayout(element_count(scores), 1))) return false;
  while (!pending.empty()) {
    Operation* op = pending.extract(pending.begin()).value();
    if (auto dot = dyn_cast<DotGeneralOp>(op)) {
      const int side = in_chain(dot.getRhs());
      const Value factor = op->getOperand(side);
      const std::optional<Matmul> product = describe(dot, side, factor, layout_of(factor));
      if (!product || in_chain(op->getOperand(1 - side))) return false;
      products_.push_back(*product);
    } else if (const std::optional<PermutedLayout> layout = layout_after(op);
               !layout || !add(op->getResult(0), *layout)) {
      return false;
    }
  }
  return !products_.empty();
}

bool AttentionMatch::find_softmax() {
  for (Value value : llvm::make_first_range(layouts_)) {
    if (probe_) {
      probe_->visit(value.getDefiningOp());
    } else if (auto exp = value.getDefiningOp<ExpOp>()) {
      auto shifted = exp.getOperand().getDefiningOp<SubtractOp>();
      if (!shifted || !is_whole(shifted) || !is_row_maximum(shifted.getRhs(), shifted.getLhs()))
        continue;
      logits = shifted.getLhs();
      probe_ = std::make_unique<SoftmaxProbe>(exp);
    }
  }
  return probe_ && in_chain(logits) &&
         size_of(ir::dtype_of(logits)) <= size_of(ir::dtype_of(scores)) &&
         is_elementwise_in(logits, false);
}

// Goes back from where the chain first reads it, to the matmul that makes it.
bool AttentionMatch::find_cotangent() {
  Value source = probe_->cotangent();
  if (!source || in_chain(source)) return false;
  std::optional<PermutedLayout> layout;
  for (Operation* user : source.getUsers()) {
    if (user->getNumResults() != 1 || !in_chain(user->getResult(0))) continue;
    if (layout && *layout != layout_of(user->getResult(0))) return false;
    layout = layout_of(user->getResult(0));
  }
  for (; layout && is_relabelling(source.getDefiningOp());
       source = source.getDefiningOp()->getOperand(0)) {
    if (auto transpose = source.getDefiningOp<TransposeOp>())
      layout =
          layout->transposed(shape_of(source), ir::invert_permutation(transpose.getPermutation()));
    if (!is_float(ir::dtype_of(source))) return false;
  }
  auto dot = source.getDefiningOp<DotGeneralOp>();
  if (!layout || !dot || ir::dtype_of(dot) != ir::dtype_of(scores)) return false;
  cotangent = describe(dot, 0, source, *layout);
  return cotangent.has_value();
}

// Whether each element follows from the same one of the scores, and perhaps of the weights and
// their gradient.
bool AttentionMatch::is_elementwise_in(Value value, bool may_read_softmax) const {
  llvm::SetVector<Value> found;
  found.insert(value);
  for (size_t i = 0; i < found.size(); ++i) {
    Operation* op = Value(found[i]).getDefiningOp();
    if (!in_chain(found[i]) || op == scores ||
        (may_read_softmax && (is_weights(found[i]) || is_gradient(found[i]))))
      continue;
    if (!is_elementwise(op) && !is_relabelling(op)) return false;
    found.insert_range(op->getOperands());
  }
  return true;
}

}  // namespace weft
