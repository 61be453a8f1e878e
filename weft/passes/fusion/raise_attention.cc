// Makes a weft.attention of each matmul whose result goes through a softmax into another, and a
// weft.attention_gradient of its backward pass, in the one form that analysis/attention.h
// describes. Assumes `lower-dots` and `simplify` have run.

#include "weft/ir/expr.h"
#include "weft/ir/weft/kernel_ops.h"
#include "weft/passes/analysis/attention.h"
#include "weft/passes/analysis/dataflow.h"
#include "weft/passes/analysis/layouts.h"
#include "weft/passes/fusion/attention_match.h"
#include "weft/passes/fusion/causal_mask.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Builder;
using ir::Dims;
using ir::Expr;
using ir::Values;
using mlir::Operation;
using mlir::Value;
using Matmul = AttentionMatch::Matmul;

// An operand of a matmul as [batch..., depth, the other dimension].
Value depth_first(Builder& b, DotGeneralOp op, int side) {
  const Value x = op->getOperand(side);
  return side == 1 || MatmulLayout(op).lhs_transposed ? x : b.transpose_matrices(x);
}

// Builds one op. Each matrix's queries may be cut into `parts`, which then count as the batch does.
class AttentionBuilder {
 public:
  AttentionBuilder(const AttentionMatch& match, Operation* place, int64_t parts,
                   const Target& target)
      : match_(match),
        keeps_rounding_(target.grid),
        outside_(place),
        b_(place),
        parts_(parts),
        shape_{match.batch * parts, match.queries / parts, match.keys} {}

  void forward(const Matmul& output) { build<ir::AttentionOp>({other_of(output)}, output); }

  void backward(llvm::ArrayRef<Matmul> products) {
    const Matmul& cotangent = *match_.cotangent;
    const auto lines = [&](int side) {
      return outside_.transpose_matrices(depth_first(outside_, cotangent.op, side));
    };
    const int key_side = !cotangent.has_keys_first;
    build<ir::AttentionGradientOp>(
        {of_keys(lines(key_side), cotangent), of_queries(lines(1 - key_side), cotangent)},
        products);
  }

 private:
  // Of a tensor [batch..., queries or keys, width].
  PermutedLayout layout_of(const Matmul& matmul, bool has_keys, int64_t width) const {
    return matmul.batch.then(has_keys ? PermutedLayout(match_.keys, 1) : matmul.queries)
        .then({width, 0});
  }
  Value of_queries(Value x, const Matmul& matmul) {
    const int64_t width = shape_of(x).back();
    return layout_of(matmul, false, width).restore(outside_, x, {shape_[0], shape_[1], width});
  }
  Value of_keys(Value x, const Matmul& matmul) {
    const int64_t width = shape_of(x).back();
    const Value once =
        layout_of(matmul, true, width).restore(outside_, x, {match_.batch, match_.keys, width});
    if (parts_ == 1) return once;
    return outside_.reshape(
        outside_.broadcast_in_dim(once, {match_.batch, parts_, match_.keys, width}, {0, 2, 3}),
        {shape_[0], match_.keys, width});
  }
  Value other_of(const Matmul& product) {
    const Value x = depth_first(outside_, product.op, 1 - product.side);
    return AttentionMatch::is_over_keys(product) ? of_keys(x, product) : of_queries(x, product);
  }

  void replace(const Matmul& product, Value result) {
    Builder& b = outside_;
    const bool has_keys = !AttentionMatch::is_over_keys(product);
    const int64_t width = shape_of(result).back();
    if (has_keys && parts_ > 1)
      result = b.sum(b.reshape(result, {match_.batch, parts_, match_.keys, width}), 1);
    const Dims shape = ir::join(shape_of(product.op->getResult(0)).drop_back(2),
                                {has_keys ? match_.keys : match_.queries, width});
    result = layout_of(product, has_keys, width).apply(b, result, shape);
    product.op->getResult(0).replaceAllUsesWith(product.side == 0 ? result
                                                                  : b.transpose_matrices(result));
  }

  template <typename Op>
  void build(Values more, llvm::ArrayRef<Matmul> products) {
    const Matmul scores{match_.scores,
                        0,
                        false,
                        {match_.batch, match_.queries * match_.keys},
                        {match_.queries, match_.keys}};
    const auto lines = [&](int side) {
      return outside_.transpose_matrices(depth_first(outside_, scores.op, side));
    };
    const Values operands = join_values(
        {of_queries(lines(0), scores), outside_.transpose_matrices(of_keys(lines(1), scores))},
        more);
    constexpr bool kIsForward = std::is_same_v<Op, ir::AttentionOp>;
    mlir::Region body(outside_.getInsertionBlock()->getParentOp());
    b_.build_region(body, mlir::ValueRange(operands).getTypes(), [&](mlir::ValueRange x) {
      scores_ = with_role(multiply(x[0], x[1], 2, match_.scores), AttentionBody::kScores);
      build_softmax();
      if (!kIsForward)
        build_gradient(multiply(x[3], b_.transpose_matrices(x[2]), 2, match_.cotangent->op));
      return llvm::map_to_vector(products, [&](const Matmul& product) {
        return multiply(rebuild(product.op->getOperand(product.side)),
                        kIsForward ? x[2] : other_of(product),
                        AttentionMatch::is_over_keys(product) ? 2 : 1, product.op);
      });
    });
    auto op = Op::create(outside_, ir::returned_by(body).getTypes(), operands);
    op.getBody().takeBody(body);
    op.setMask(diagonal_ ? "causal" : has_mask_ ? "general" : "none");
    if (diagonal_) op.setDiagonal(diagonal_->offset);
    for (auto [product, result] : llvm::zip(products, op->getResults())) replace(product, result);
  }

  Value with_role(Value x, llvm::StringRef role) {
    x.getDefiningOp()->setAttr(kRoleAttribute, b_.getStringAttr(role));
    return x;
  }
  Value multiply(Value x, Value y, int64_t depth_dim, Operation* model) {
    const Value product =
        b_.dot_general(x, y, 0, 0, depth_dim, 1, ir::dtype_of(match_.scores->getResult(0)));
    ir::copy_precision(model, product);
    return product;
  }
  Expr along_rows(Value x, ir::Combiner combiner) {
    return {b_, b_.broadcast_in_dim(b_.reduce(x, 2, combiner), shape_, {0, 1})};
  }

  void build_softmax() {
    const Expr logits(b_, b_.convert(rebuild(match_.logits), ir::dtype_of(scores_)));
    const Expr powers = exp(logits.with(
        with_role(logits - along_rows(logits, ir::Combiner::kMax), AttentionBody::kShift)));
    weights_ = with_role(powers / along_rows(powers, ir::Combiner::kAdd), AttentionBody::kWeights);
  }

  void build_gradient(Value cotangent) {
    const Expr p(b_, weights_), g(b_, cotangent);
    gradient_ =
        with_role(p * (g - along_rows(p * g, ir::Combiner::kAdd)), AttentionBody::kGradient);
  }

  // A value of the chain, in the scores' layout.
  Value rebuild(Value x) {
    if (const Value known = rebuilt_.lookup(x)) return known;
    Operation* op = x.getDefiningOp();
    if (op == match_.scores) return scores_;
    if (isa<ReshapeOp, TransposeOp>(op)) return rebuild(op->getOperand(0));
    if (!keeps_rounding_ || !isa<ConvertOp, ReducePrecisionOp>(op)) {
      if (match_.is_weights(x)) return rebuilt_[x] = b_.convert(weights_, ir::dtype_of(x));
      if (match_.is_gradient(x)) return rebuilt_[x] = b_.convert(gradient_, ir::dtype_of(x));
    }
    const Values operands = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      if (match_.in_chain(operand)) return rebuild(operand);
      if (const mlir::SplatElementsAttr splat = splat_of(operand))
        return b_.constant(
            mlir::DenseElementsAttr(splat).resizeSplat(ir::type_of(operand).clone(shape_)));
      has_mask_ |= !weights_;
      return match_.layout_of(x).restore(outside_, operand, shape_);
    });
    Operation* copy = b_.clone(*op);
    copy->setOperands(operands);
    copy->getResult(0).setType(ir::type_of(x).clone(shape_));
    if (auto select = dyn_cast<SelectOp>(copy); select && !weights_ && !diagonal_)
      diagonal_ = diagonal_of(select);
    return rebuilt_[x] = copy->getResult(0);
  }

  const AttentionMatch& match_;
  const bool keeps_rounding_;  // Of the weights. It tells what tensor cores may take.
  Builder outside_, b_;
  const int64_t parts_;
  const Dims shape_;
  Value scores_, weights_, gradient_;
  llvm::DenseMap<Value, Value> rebuilt_;
  bool has_mask_ = false;
  std::optional<Diagonal> diagonal_;
};

// Moves the readers of the earlier `products` behind the last, where one op can give them all.
bool make_room(const AttentionMatch& match) {
  llvm::SetVector<Operation*> later;
  for (const Matmul& product : match.gradients) later.insert(product.op);
  Operation* last = later.back();
  const auto is_late = [&](Value value) { return later.contains(value.getDefiningOp()); };
  for (Operation* op = later.front(); op != last;) {
    op = op->getNextNode();
    if (llvm::none_of(join_values(op->getOperands(), captured_by(op)), is_late)) continue;
    const bool is_needed =
        op == match.cotangent->op || (match.output && op == match.output->op) ||
        llvm::any_of(op->getResults(), [&](Value x) { return match.in_chain(x); });
    if (is_needed || !mlir::isMemoryEffectFree(op) || !later.insert(op)) return false;
  }
  for (Operation* op : llvm::reverse(llvm::drop_begin(later, match.gradients.size())))
    op->moveAfter(last);
  Operation* cotangent = match.cotangent->op;
  return cotangent->getBlock() != last->getBlock() || cotangent->isBeforeInBlock(last);
}

// One thread takes all the queries that add to a matrix of keys, so there must be matrices enough.
int64_t query_parts(const AttentionMatch& match, const Target& target) {
  constexpr int64_t kMinQueries = 128;
  int64_t parts = 1;
  while (!target.grid && match.batch * parts < target.min_parallel_tiles &&
         match.queries % (2 * parts) == 0 && match.queries / (2 * parts) >= kMinQueries) {
    parts *= 2;
  }
  return parts;
}

}  // namespace

mlir::LogicalResult raise_attention(mlir::ModuleOp module, const Options& options,
                                    const Target& target) {
  if (!is_enabled(options, "attention") || !is_enabled(options, "tiles")) return mlir::success();
  llvm::SmallVector<DotGeneralOp> dots;
  module.walk([&](DotGeneralOp dot) { dots.push_back(dot); });
  for (DotGeneralOp dot : dots) {
    const std::optional<AttentionMatch> match = AttentionMatch::of(dot);
    if (!match || (match->cotangent && (!is_enabled(options, "recompute") || !make_room(*match))))
      continue;
    if (match->output)
      AttentionBuilder(*match, match->output->op, 1, target).forward(*match->output);
    if (match->cotangent)
      AttentionBuilder(*match, match->gradients.back().op, query_parts(*match, target), target)
          .backward(match->gradients);
  }
  module.walk([](mlir::Block* block) { erase_dead_ops(*block); });
  return mlir::success();
}

}  // namespace weft
