#include "weft/passes/analysis/dataflow.h"

#include "llvm/ADT/SetVector.h"

namespace weft {
namespace {

using ir::Values;
using mlir::Operation;

// What the value at `position` among a loop's carries, or after them among its ys, becomes.
Values loop_slots(Operation* loop, size_t position) {
  Values slots = {loop->getResult(position)};
  if (position < carry_count(loop)) {
    for (mlir::Region& region : loop->getRegions()) slots.push_back(region.getArgument(position));
  }
  return slots;
}

Values fed_by_return(Operation* terminator, size_t position) {
  Operation* parent = terminator->getParentOp();
  if (llvm::isa<ir::ScanOp, stablehlo::WhileOp>(parent) &&
      terminator->getParentRegion() == &body_of(parent)) {
    return loop_slots(parent, position);
  }
  if (llvm::isa<stablehlo::CaseOp, stablehlo::IfOp, ir::CheckpointOp, ir::VmapOp>(parent)) {
    return {parent->getResult(position)};
  }
  return results_and_arguments(parent);
}

}  // namespace

Values fed_by(mlir::OpOperand& use) {
  Operation* op = use.getOwner();
  const size_t position = use.getOperandNumber();
  if (llvm::isa<stablehlo::ReturnOp>(op)) return fed_by_return(op, position);
  if (llvm::isa<ir::ScanOp, stablehlo::WhileOp>(op)) {
    if (position < carry_count(op)) return loop_slots(op, position);
    return {body_of(op).getArgument(position)};
  }
  if (llvm::isa<stablehlo::OptimizationBarrierOp>(op)) return {op->getResult(position)};
  if (llvm::isa<ir::CustomVjpOp, ir::VmapOp>(op)) return results_and_arguments(op);
  return op->getResults();
}

Values results_and_arguments(Operation* op) {
  Values values(op->getResults());
  for (mlir::Region& region : op->getRegions()) llvm::append_range(values, region.getArguments());
  return values;
}

// MLIR's own search follows the chain of parents, which a region under construction lacks.
Values captured_by(Operation* op) {
  llvm::SetVector<mlir::Value> values;
  llvm::SmallPtrSet<mlir::Block*, 4> inside;
  op->walk<mlir::WalkOrder::PreOrder>([&](mlir::Block* block) {
    inside.insert(block);
    for (Operation& user : *block) {
      for (mlir::Value value : user.getOperands()) {
        if (!inside.contains(value.getParentBlock())) values.insert(value);
      }
    }
  });
  return Values(values.getArrayRef());
}

llvm::SmallVector<Operation*> effects_of(Operation* op) {
  llvm::SmallVector<Operation*> effects;
  op->walk<mlir::WalkOrder::PreOrder>([&](Operation* inner) {
    if (mlir::hasEffect<mlir::MemoryEffects::Write>(inner)) effects.push_back(inner);
    // Its region runs in the backward pass, not here.
    return llvm::isa<ir::CustomVjpOp>(inner) ? mlir::WalkResult::skip()
                                             : mlir::WalkResult::advance();
  });
  return effects;
}

bool is_in_lanes(mlir::Operation* op) {
  return op->getParentOfType<mlir::func::FuncOp>().isPrivate();
}

bool holds_while(Operation* op) {
  return op->walk([](stablehlo::WhileOp) { return mlir::WalkResult::interrupt(); })
      .wasInterrupted();
}

void bypass_unchanged_carries(Operation* loop) {
  mlir::Region& body = body_of(loop);
  for (size_t i = 0; i < carry_count(loop); ++i) {
    if (ir::returned_by(body)[i] != body.getArgument(i)) continue;
    for (mlir::Value slot : loop_slots(loop, i)) slot.replaceAllUsesWith(loop->getOperand(i));
    body.front().back().setOperand(i, body.getArgument(i));
  }
}

size_t carry_count(Operation* loop) {
  auto scan = llvm::dyn_cast<ir::ScanOp>(loop);
  return scan ? scan.carry_count() : loop->getNumOperands();
}

stablehlo::WhileOp add_carry(stablehlo::WhileOp loop, mlir::Value init,
                             llvm::function_ref<mlir::Value(ir::Builder&, mlir::Value)> step) {
  ir::Builder b(loop);
  const ir::Values inits = join_values(loop->getOperands(), init);
  auto wider =
      stablehlo::WhileOp::create(b, mlir::ValueRange(inits).getTypes(), inits, loop->getAttrs());
  for (auto [region, original] : llvm::zip(wider->getRegions(), loop->getRegions())) {
    region.takeBody(original);
    region.addArgument(init.getType(), loop.getLoc());
  }
  mlir::Operation* end = wider.getBody().front().getTerminator();
  b.setInsertionPoint(end);
  end->insertOperands(end->getNumOperands(), step(b, wider.getBody().getArguments().back()));
  loop->replaceAllUsesWith(wider.getResults().drop_back());
  loop.erase();
  return wider;
}

Values build_checkpoint(ir::Builder& builder, llvm::function_ref<Values()> body) {
  mlir::Region region;
  builder.build_region(region, {}, [&](mlir::ValueRange) { return body(); });
  auto op = ir::CheckpointOp::create(builder, ir::returned_by(region).getTypes());
  op.getBody().takeBody(region);
  return op.getResults();
}

Values pick_values(mlir::ValueRange values, ir::DimsRef positions) {
  Values picked;
  for (const int64_t position : positions) picked.push_back(values[position]);
  return picked;
}

Values join_values(mlir::ValueRange a, mlir::ValueRange b, mlir::ValueRange c) {
  Values joined(a);
  llvm::append_range(joined, b);
  llvm::append_range(joined, c);
  return joined;
}

}  // namespace weft
