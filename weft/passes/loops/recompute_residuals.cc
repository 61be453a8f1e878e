// The gradient of a scan is a second scan, which reads what the first stacked at each step. This
// leaves out of the stacks what the second can have for less: a value from outside or a row of an
// x, and the scores and weights of attention, which grow as the square of its length. Assumes
// `raise-loops` has run.

#include "mlir/IR/IRMapping.h"

#include "weft/ir/builder.h"
#include "weft/passes/analysis/dataflow.h"
#include "weft/passes/analysis/views.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::ScanOp;
using mlir::Operation;
using mlir::Value;

// What a batched matmul's result goes through before the next matmuls, if that holds a softmax and
// is larger than the matmul's operands.
llvm::SetVector<Operation*> attention_chain(DotGeneralOp dot) {
  if (dot.getDotDimensionNumbers().getLhsBatchingDimensions().empty() ||
      element_count(dot) < element_count(dot.getLhs()) + element_count(dot.getRhs())) {
    return {};
  }
  llvm::SetVector<Operation*> chain;
  chain.insert(dot);
  for (size_t i = 0; i < chain.size(); ++i) {
    for (Operation* user : chain[i]->getUsers()) {
      if (user->getBlock() == dot->getBlock() &&
          (is_elementwise(user) || is_view(user) || isa<ReduceOp>(user)))
        chain.insert(user);
    }
  }
  const bool has_softmax =
      llvm::any_of(chain, llvm::IsaPred<ExpOp>) && llvm::any_of(chain, llvm::IsaPred<ReduceOp>);
  return has_softmax ? chain : llvm::SetVector<Operation*>();
}

// Without the views that only add or drop dimensions of size one.
Value plain(Value x) {
  for (Operation* op; (op = x.getDefiningOp()) && element_count(op->getResult(0)) > 0;) {
    auto broadcast = dyn_cast<BroadcastInDimOp>(op);
    const bool renames =
        isa<ReshapeOp>(op) || (broadcast && llvm::is_sorted(broadcast.getBroadcastDimensions()) &&
                               element_count(x) == element_count(broadcast.getOperand()));
    if (!renames) break;
    x = op->getOperand(0);
  }
  return x;
}

class Recomputer {
 public:
  Recomputer(ScanOp first, ScanOp second)
      : first_(first),
        second_(second),
        body_(&first.getBody().front()),
        b_(&second.getBody().front().front()) {
    for (DotGeneralOp dot : body_->getOps<DotGeneralOp>())
      chains_.insert_range(attention_chain(dot));
  }

  void run() {
    for (size_t i = 0, count = second_.getXs().size(); i < count; ++i) {
      const auto stack = dyn_cast<mlir::OpResult>(second_.getXs()[i]);
      if (!stack || stack.getOwner() != first_ || stack.getResultNumber() < first_.carry_count())
        continue;
      const Value row = body_->back().getOperand(stack.getResultNumber());
      if (is_free(row) || chains_.contains(row.getDefiningOp()))
        second_.getBody().getArgument(second_.carry_count() + i).replaceAllUsesWith(recompute(row));
    }
  }

 private:
  // Whether it is a view of a row of an x, or does not change from step to step.
  bool is_free(Value x) {
    if (const auto argument = dyn_cast<mlir::BlockArgument>(x);
        argument && argument.getOwner() == body_)
      return argument.getArgNumber() >= first_.carry_count();
    return is_invariant(x) ||
           (is_view(x.getDefiningOp()) &&
            llvm::all_of(x.getDefiningOp()->getOperands(), [&](Value y) { return is_free(y); }));
  }

  bool is_invariant(Value x) {
    if (x.getParentBlock() != body_) return true;
    if (const auto known = invariant_.find(x); known != invariant_.end()) return known->second;
    Operation* op = x.getDefiningOp();
    const bool holds =
        op && (is_elementwise(op) || is_view(op) || isa<ConcatenateOp, ConstantOp, IotaOp>(op)) &&
        llvm::all_of(op->getOperands(), [&](Value y) { return is_invariant(y); });
    return invariant_[x] = holds;
  }

  // The first scan's value at the same row, within the second.
  Value recompute(Value x) {
    if (x.getParentBlock() != body_) return x;
    if (copies_.contains(x)) return copies_.lookup(x);
    Operation* op = x.getDefiningOp();
    const bool spreads = op && is_view(op) && element_count(x) > element_count(op->getOperand(0));
    if (op && (spreads || chains_.contains(op) || is_free(x))) {
      for (Value operand : join_values(op->getOperands(), captured_by(op))) recompute(operand);
      b_.clone(*op, copies_);
    } else {
      const bool is_x = !op && is_free(x);
      copies_.map(
          x,
          b_.reshape(row_of(is_x ? first_->getOperand(cast<mlir::BlockArgument>(x).getArgNumber())
                                 : stack_of(x)),
                     shape_of(x)));
    }
    return copies_.lookup(x);
  }

  Value row_of(Value stack) {
    second_.getXsMutable().append(stack);
    return second_.getBody().addArgument(ir::type_of(stack).clone(shape_of(stack).drop_front()),
                                         stack.getLoc());
  }

  Value stack_of(Value x) {
    Operation& end = body_->back();
    for (size_t i = first_.carry_count(); i < end.getNumOperands(); ++i) {
      if (plain(end.getOperand(i)) == plain(x)) return first_->getResult(i);
    }
    end.insertOperands(end.getNumOperands(), x);
    auto types = llvm::to_vector(first_->getResultTypes());
    types.push_back(ir::type_of(x).clone(ir::join(first_.getLength(), shape_of(x))));
    auto wider =
        ir::Builder(first_).create<ScanOp>(types, first_->getOperands(), first_->getAttrs());
    wider.getBody().takeBody(first_.getBody());
    first_->replaceAllUsesWith(wider->getResults().drop_back());
    std::exchange(first_, wider).erase();
    return wider->getResults().back();
  }

  ScanOp first_, second_;
  mlir::Block* body_;
  ir::Builder b_;
  llvm::DenseSet<Operation*> chains_;
  llvm::DenseMap<Value, bool> invariant_;
  mlir::IRMapping copies_;
};

}  // namespace

mlir::LogicalResult recompute_residuals(mlir::ModuleOp module, const Options& options) {
  if (!is_enabled(options, "recompute")) return mlir::success();
  llvm::SmallVector<ScanOp> scans;
  module.walk([&](ScanOp scan) { scans.push_back(scan); });
  // A scan may be replaced when a later one needs more from it.
  for (ScanOp second : scans) {
    llvm::SetVector<mlir::Block*> firsts;
    for (Value stack : second.getXs()) {
      if (auto first = stack.getDefiningOp<ScanOp>();
          first && first.getLength() == second.getLength())
        firsts.insert(&first.getBody().front());
    }
    for (mlir::Block* body : firsts) Recomputer(cast<ScanOp>(body->getParentOp()), second).run();
  }
  return mlir::success();
}

}  // namespace weft
