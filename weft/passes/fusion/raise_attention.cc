// Makes a weft.attention of each matmul whose result goes through a softmax into another, and a
// weft.attention_gradient of its backward pass. Nothing else may read the scores or what follows
// from them. Assumes `lower-dots` and `simplify` have run.

#include "mlir/IR/IRMapping.h"

#include "weft/ir/weft/kernel_ops.h"
#include "weft/passes/analysis/dataflow.h"
#include "weft/passes/analysis/layouts.h"
#include "weft/passes/analysis/softmax.h"
#include "weft/passes/fusion/causal_mask.h"
#include "weft/passes/pipeline.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;
using OpList = llvm::SmallVector<Operation*>;

// What `value` is a view or a conversion of. The ops on the way are added to `path`.
Value source_of(Value value, llvm::SetVector<Operation*>* path = nullptr) {
  for (Operation* op;
       isa_and_present<ConvertOp, ReshapeOp, TransposeOp>(op = value.getDefiningOp());
       value = op->getOperand(0)) {
    if (path != nullptr) path->insert(op);
  }
  return value;
}

class Raiser {
 public:
  explicit Raiser(DotGeneralOp scores)
      : scores_(scores), size_(element_count(scores)), columns_(shape_of(scores).back()) {}

  void run() {
    if (!follow_scores()) return;
    const auto exp = llvm::find_if(chain_, llvm::IsaPred<ExpOp>);
    if (exp == chain_.end() || !read_logits(*exp)) return;
    SoftmaxProbe probe(cast<ExpOp>(*exp));
    for (Operation* op : llvm::make_range(exp + 1, chain_.end())) probe.visit(op);

    auto output = cast<DotGeneralOp>(products_[0]);
    if (!probe.is_softmax(output.getLhs()) || MatmulLayout(output).lhs_transposed ||
        in_chain(output.getRhs())) {
      return;
    }
    const ir::Values operands = {scores_.getLhs(), scores_.getRhs(), output.getRhs()};
    if (products_.size() > 1) {
      const auto is_gradient = [&](Operation* op) { return probe.is_gradient(op->getResult(0)); };
      if (llvm::none_of(chain_, is_gradient)) return;
      auto weights = source_of(probe.cotangent(), &chain_).getDefiningOp<DotGeneralOp>();
      const OpList backward(llvm::drop_begin(products_));
      if (!weights || source_of(weights.getRhs()) != source_of(output.getRhs()) ||
          !make_room(backward)) {
        return;
      }
      chain_.insert(weights);
      raise<ir::AttentionGradientOp>(join_values(operands, weights.getLhs()), backward);
    }
    raise<ir::AttentionOp>(operands, {output});
  }

 private:
  bool in_chain(Value value) const { return chain_.contains(value.getDefiningOp()); }
  bool is_whole(Value value) const { return element_count(value) == size_; }

  // Whether the op works row by row, with the columns innermost or with one element for each row.
  bool keeps_rows(Operation* op) const {
    if (op->getNumResults() != 1 || op->getBlock() != scores_->getBlock()) return false;
    const Value result = op->getResult(0), input = op->getOperand(0);
    if (is_whole(result) ? shape_of(result).back() != columns_
                         : element_count(result) * columns_ != size_) {
      return false;
    }
    const int64_t last = ir::rank_of(result) - 1;
    if (auto transpose = dyn_cast<TransposeOp>(op))
      return !is_whole(result) || transpose.getPermutation().back() == last;
    if (auto reduce = dyn_cast<ReduceOp>(op))
      return is_whole(input) && reduce.getDimensions() == ir::DimsRef(last + 1);
    if (auto broadcast = dyn_cast<BroadcastInDimOp>(op)) {
      const ir::DimsRef dims = broadcast.getBroadcastDimensions();
      return is_whole(result) && llvm::is_sorted(dims) &&
             (!llvm::is_contained(dims, last) || shape_of(input).back() == 1);
    }
    return is_elementwise(op) || isa<ReshapeOp>(op);
  }

  // Finds all that follows from the scores, as far as the matmuls that read it.
  bool follow_scores() {
    llvm::SetVector<Operation*> found;
    found.insert(scores_);
    for (size_t i = 0; i < found.size(); ++i) {
      const bool is_product = i > 0 && isa<DotGeneralOp>(found[i]);
      if (is_product ? found[i]->getBlock() != scores_->getBlock() : i > 0 && !keeps_rows(found[i]))
        return false;
      if (!is_product) found.insert_range(found[i]->getUsers());
    }
    OpList ordered = found.takeVector();
    llvm::sort(ordered, [](Operation* a, Operation* b) { return a->isBeforeInBlock(b); });
    for (Operation* op : ordered) {
      if (op != scores_ && isa<DotGeneralOp>(op)) {
        products_.push_back(op);
      } else {
        chain_.insert(op);
      }
    }
    return !products_.empty();
  }

  // Whether `exp` takes logits less something of each row. Notes the kind of their mask.
  bool read_logits(Operation* exp) {
    auto shifted = exp->getOperand(0).getDefiningOp<SubtractOp>();
    if (!shifted || !is_whole(shifted) || !is_uniform_in_rows(shifted.getRhs(), columns_))
      return false;
    llvm::SetVector<Value> logits;
    logits.insert(shifted.getLhs());
    for (size_t i = 0; i < logits.size(); ++i) {
      Operation* op = logits[i].getDefiningOp();
      if (!in_chain(logits[i])) {
        has_mask_ |= !ir::splat_value(logits[i]);
      } else if (!is_whole(logits[i])) {
        return false;
      } else if (op != scores_) {
        logits.insert_range(op->getOperands());
        if (auto select = dyn_cast<SelectOp>(op); select && !diagonal_)
          diagonal_ = diagonal_of(select);
      }
    }
    return true;
  }

  // Moves the readers of the earlier `products` behind the last, where one op can give them all.
  bool make_room(llvm::ArrayRef<Operation*> products) const {
    llvm::SetVector<Operation*> later(llvm::from_range, products);
    const auto is_late = [&](Value value) { return later.contains(value.getDefiningOp()); };
    for (Operation* op = products.front(); op != products.back();) {
      op = op->getNextNode();
      if (llvm::none_of(join_values(op->getOperands(), captured_by(op)), is_late)) continue;
      if (chain_.contains(op) || !mlir::isMemoryEffectFree(op) || !later.insert(op)) return false;
    }
    for (Operation* op : llvm::reverse(llvm::drop_begin(later, products.size())))
      op->moveAfter(products.back());
    return true;
  }

  // Copies the part of the chain that `op` needs, and then `op`.
  Value copy(ir::Builder& b, Operation* op, mlir::IRMapping& copies) const {
    for (Value operand : op->getOperands()) {
      if (in_chain(operand) && !copies.contains(operand)) copy(b, operand.getDefiningOp(), copies);
    }
    return b.clone(*op, copies)->getResult(0);
  }

  template <typename Op>
  void raise(mlir::ValueRange operands, llvm::ArrayRef<Operation*> products) const {
    ir::Builder b(products.back());
    const auto results =
        llvm::map_to_vector(products, [](Operation* op) -> Value { return op->getResult(0); });
    auto op = Op::create(b, mlir::ValueRange(results).getTypes(), operands);
    op.setMask(diagonal_ ? "causal" : has_mask_ ? "general" : "none");
    if (diagonal_) op.setDiagonal(diagonal_->offset);
    b.build_region(op.getBody(), operands.getTypes(), [&](mlir::ValueRange arguments) {
      mlir::IRMapping copies;
      copies.map(operands, arguments);
      return llvm::map_to_vector(products, [&](Operation* each) { return copy(b, each, copies); });
    });
    for (auto [old, raised] : llvm::zip(results, op->getResults()))
      Value(old).replaceAllUsesWith(raised);
  }

  DotGeneralOp scores_;
  const int64_t size_, columns_;
  llvm::SetVector<Operation*> chain_;  // From the scores on, in order.
  OpList products_;                    // The first is the forward pass's.
  bool has_mask_ = false;
  std::optional<Diagonal> diagonal_;
};

}  // namespace

mlir::LogicalResult raise_attention(mlir::ModuleOp module, const Options&) {
  llvm::SmallVector<DotGeneralOp> dots;
  module.walk([&](DotGeneralOp dot) { dots.push_back(dot); });
  for (DotGeneralOp dot : dots) {
    if (is_float(ir::dtype_of(dot)) && shape_of(dot).back() > 1) Raiser(dot).run();
  }
  module.walk([](mlir::Block* block) { erase_dead_ops(*block); });
  return mlir::success();
}

}  // namespace weft
