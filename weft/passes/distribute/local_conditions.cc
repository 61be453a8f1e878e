// Batching makes a loop's condition "is any lane active?", and partitioning makes that an
// all_reduce at every step. But such a loop leaves inactive lanes as they are, so a device whose
// own lanes are done may stop, unless the others need it for some other collective. Assumes
// `partition` has run.

#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/passes/analysis/lane_analysis.h"
#include "weft/passes/analysis/loop_notes.h"
#include "weft/passes/expand/expand_collectives.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using namespace stablehlo;

// Null if the loop need not stay in lockstep.
const char* obstacle(WhileOp loop, AllReduceOp anywhere, const Options& options) {
  if (!is_enabled(options, "local-conditions")) return "--disable=local-conditions";
  const auto find_another = [&](mlir::Operation* op) {
    return ir::is_collective(op) && op != anywhere ? mlir::WalkResult::interrupt()
                                                   : mlir::WalkResult::advance();
  };
  if (loop->walk(find_another).wasInterrupted()) return "it has another collective";
  if (!mlir::isMemoryEffectFree(loop)) return "it prints, checks or calls a custom kernel";
  if (reduction_of(anywhere.getComputation(), boolean) != Collective::Reduction::max ||
      !anywhere->hasOneUse() || !masks_its_lanes(loop, anywhere.getOperand())) {
    return "its lanes do not stop one by one";
  }
  return nullptr;
}

}  // namespace

// Inner loops go first, since theirs count among an outer loop's collectives.
mlir::LogicalResult localize_conditions(mlir::ModuleOp module, const Options& options) {
  module.walk([&](WhileOp loop) {
    auto anywhere = ir::returned_by(loop.getCond())[0].getDefiningOp<AllReduceOp>();
    if (!anywhere || anywhere->getParentOp() != loop) return;
    if (const char* reason = obstacle(loop, anywhere, options)) {
      return add_note(loop, llvm::Twine("in lockstep on all devices: ") + reason);
    }
    anywhere.replaceAllUsesWith(anywhere.getOperand());
    anywhere.erase();
    add_note(loop, "each device tests its own condition");
  });
  return mlir::success();
}

}  // namespace weft
