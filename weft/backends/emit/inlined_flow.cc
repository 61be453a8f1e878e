#include "weft/backends/emit/inlined_flow.h"

#include "weft/passes/analysis/access.h"

namespace weft {

using mlir::Operation;
using mlir::Value;

Values emit_switch(CodeBuilder& b, Value index, size_t count, llvm::ArrayRef<mlir::Type> results,
                   llvm::function_ref<Values(size_t)> branch, size_t first) {
  if (count == 1) return branch(first);
  const size_t half = count / 2;
  return b.if_else(
      b.compare(index, Relation::lt, first + half, Sign::is_unsigned), results,
      [&] { return emit_switch(b, index, half, results, branch, first); },
      [&] { return emit_switch(b, index, count - half, results, branch, first + half); });
}

FlowContents::FlowContents(Operation* root, const BufferPlan& buffers)
    : can_be_inlined(mlir::isMemoryEffectFree(root)) {
  int64_t code_size = 0;
  root->walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    for (Value operand : op->getOperands()) buffer_ids.insert(buffers.buffer_of(operand));
    for (Value result : op->getResults()) buffer_ids.insert(buffers.buffer_of(result));
    can_be_inlined &= !isa<ir::LanesOp>(op);
    auto fusion = dyn_cast<ir::FusionOp>(op);
    if (!fusion) return mlir::WalkResult::advance();
    kernels.push_back(fusion);
    ops += fusion.getBody().front().getOperations().size();
    for (Operation& fused : fusion.getBody().front()) code_size += code_size_of(&fused);
    return mlir::WalkResult::skip();
  });
  can_be_inlined &= ops <= kMaxInlinedOps && code_size <= kMaxInlinedCodeSize;
}

LanesSlot::LanesSlot(ir::LanesOp lanes, const Buffer& buffer) {
  const bool is_result = buffer.space == Buffer::Space::result;
  slot = buffer.position + (is_result ? lanes->getNumOperands() : 0);
  stride = is_result || buffer.position < lanes.getMapped().size() ? buffer.bytes : 0;
}

Values FlowEmitter::emit(mlir::Region& region) {
  for (Operation& op : region.front()) emit(&op);
  return {};
}

void FlowEmitter::emit(Operation* op) {
  if (auto fusion = dyn_cast<ir::FusionOp>(op)) {
    emit_kernel(fusion);
  } else if (auto copy = dyn_cast<ir::CopyOp>(op)) {
    emit_copy(copy, copy.getOperand());
  } else if (auto loop = dyn_cast<stablehlo::WhileOp>(op)) {
    const auto condition = [&] {
      emit(loop.getCond());
      return b_.compare(load_selector(ir::returned_by(loop.getCond())[0], 8), Relation::ne, 0);
    };
    b_.while_loop(
        {}, [&](mlir::ValueRange) { return goes_on(condition); },
        [&](mlir::ValueRange) { return emit(loop.getBody()); });
  } else if (auto choice = dyn_cast<stablehlo::CaseOp>(op)) {
    emit_switch(b_, load_selector(choice.getIndex(), 32), op->getNumRegions(), {},
                [&](size_t branch) { return emit(op->getRegion(branch)); });
  }
}

}  // namespace weft
