#include "weft/passes/transforms/differentiate/activity.h"

namespace weft {
namespace {

using ir::Values;
using mlir::Operation;
using mlir::Value;

bool can_vary(Value value) {
  return is_inexact(ir::dtype_of(value)) && ir::element_count(value) > 0;
}

// Whether the derivative along this use is zero wherever it exists.
bool blocks_derivative(mlir::OpOperand& use) {
  using namespace stablehlo;
  Operation* op = use.getOwner();
  if (auto custom = llvm::dyn_cast<ir::CustomVjpOp>(op)) {
    return use.getOperandNumber() < custom.getOutputs().size();
  }
  if (llvm::isa<ReturnOp>(op)) return llvm::isa<ir::CustomVjpOp>(op->getParentOp());
  if (llvm::isa<SelectAndScatterOp>(op)) return use.getOperandNumber() == 0;
  return llvm::isa<ir::StopGradientOp, BitcastConvertOp, CeilOp, FloorOp, RoundOp,
                   RoundNearestEvenOp, SignOp>(op);
}

}  // namespace

Activity::Activity(mlir::ValueRange watched, mlir::ValueRange outputs) {
  for (Value value : watched) {
    if (can_vary(value)) active_.insert(value);
  }
  watched_ = active_;
  Ops ops;
  for (Operation& op : watched[0].getParentBlock()->without_terminator()) ops.push_back(&op);
  extend(ops, outputs);
}

void Activity::extend(llvm::ArrayRef<Operation*> ops, mlir::ValueRange outputs) {
  llvm::SmallVector<mlir::OpOperand*> uses;
  llvm::DenseSet<Value> varied;
  for (Operation* outer : ops) {
    outer->walk([&](Operation* op) {
      for (mlir::OpOperand& use : op->getOpOperands()) {
        if (!contains(use.get())) continue;
        uses.push_back(&use);
        varied.insert(use.get());
      }
    });
  }

  llvm::DenseMap<Value, llvm::SmallVector<Value, 2>> sources;
  while (!uses.empty()) {
    mlir::OpOperand& use = *uses.pop_back_val();
    Operation* user = use.getOwner();
    // What leaves the block could only come back in a later step of a loop around it.
    const bool leaves =
        user->getBlock() == ops[0]->getBlock() && user->hasTrait<mlir::OpTrait::IsTerminator>();
    if (leaves || blocks_derivative(use)) continue;
    for (Value fed : fed_by(use)) {
      if (!can_vary(fed)) continue;
      sources[fed].push_back(use.get());
      if (!varied.insert(fed).second) continue;
      for (mlir::OpOperand& next : fed.getUses()) uses.push_back(&next);
    }
  }

  llvm::DenseSet<Value> useful;
  for (Values pending(outputs); !pending.empty();) {
    const Value value = pending.pop_back_val();
    if (!useful.insert(value).second) continue;
    if (!varied.contains(value)) continue;
    active_.insert(value);
    if (const auto found = sources.find(value); found != sources.end())
      pending.append(found->second);
  }
  for (Operation* outer : ops) {
    outer->walk([&](ir::CustomVjpOp custom) { check_no_bypass(custom, varied); });
  }
}

// The given pullback says nothing about what the function captures, so that must not vary.
void Activity::check_no_bypass(ir::CustomVjpOp op, const llvm::DenseSet<Value>& varied) {
  llvm::DenseSet<Value> seen(op.getInputs().begin(), op.getInputs().end());
  for (Values pending(op.getOutputs()); !pending.empty() && !failed_;) {
    const Value value = pending.pop_back_val();
    if (!varied.contains(value) || !seen.insert(value).second) continue;
    Operation* source = value.getDefiningOp();
    if (!source || watched_.contains(value)) {
      return refuse(op,
                    "a function under custom_vjp captures a tensor that is being differentiated; "
                    "pass it as an argument");
    }
    pending.append(join_values(source->getOperands(), captured_by(source)));
  }
}

void Activity::replace(Operation* op, mlir::ValueRange results) {
  for (auto [before, after] : llvm::zip_equal(op->getResults(), results)) {
    if (contains(before)) active_.insert(after);
  }
  op->replaceAllUsesWith(results);
  erase(op);
}

void Activity::erase_dead_ops(mlir::Block& block) {
  for (Operation& op : llvm::make_early_inc_range(llvm::reverse(block))) {
    if (mlir::isOpTriviallyDead(&op)) erase(&op);
  }
}

// A later value may be allocated at the address of an erased one.
void Activity::erase(Operation* op) {
  op->walk([&](Operation* inner) {
    for (Value value : results_and_arguments(inner)) active_.erase(value);
  });
  op->erase();
}

bool Activity::has_active_result(Operation* op) const {
  return llvm::any_of(op->getResults(), [&](Value result) { return contains(result); });
}

ir::Dims Activity::active_positions(mlir::ValueRange values) const {
  ir::Dims positions;
  for (auto [position, value] : llvm::enumerate(values)) {
    if (contains(value)) positions.push_back(position);
  }
  return positions;
}

ir::Dims Activity::active_carries(Operation* loop) const {
  ir::Dims positions;
  for (size_t i = 0; i < carry_count(loop); ++i) {
    if (contains(body_of(loop).getArgument(i)) || contains(loop->getResult(i)))
      positions.push_back(i);
  }
  return positions;
}

Values Activity::active_captures(Operation* op) const {
  Values captures = captured_by(op);
  llvm::erase_if(captures, [&](Value value) {
    return !contains(value) || llvm::none_of(value.getUses(), [&](mlir::OpOperand& use) {
      return op->isProperAncestor(use.getOwner()) && !blocks_derivative(use) &&
             !active_positions(fed_by(use)).empty();
    });
  });
  return captures;
}

Ops Activity::active_ops(mlir::Block& block) const {
  Ops ops;
  for (Operation& op : block) {
    if (has_active_result(&op) && !watched_.contains(op.getResult(0))) ops.push_back(&op);
  }
  return ops;
}

void Activity::refuse(Operation* op, const llvm::Twine& message) {
  if (!std::exchange(failed_, true)) op->emitError(message);
}

Ops ops_built(ir::Builder& builder, llvm::function_ref<void()> build) {
  mlir::Block* block = builder.getInsertionBlock();
  const mlir::Block::iterator end = builder.getInsertionPoint();
  Operation* previous = end == block->begin() ? nullptr : &*std::prev(end);
  build();
  Ops ops;
  for (auto it = previous ? std::next(previous->getIterator()) : block->begin(); it != end; ++it) {
    ops.push_back(&*it);
  }
  return ops;
}

}  // namespace weft
