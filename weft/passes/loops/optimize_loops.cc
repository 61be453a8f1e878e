// Takes out of each while loop what it does not need: carries that never change or that nothing
// reads, and work that is the same on every step. Each loop's weft.notes says what was done.

#include "weft/passes/analysis/dataflow.h"
#include "weft/passes/analysis/loop_notes.h"
#include "weft/passes/analysis/matmul_operands.h"
#include "weft/passes/analysis/views.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;

// The carries that a result, the condition or a side effect depends on.
llvm::BitVector needed_carries(WhileOp loop) {
  llvm::BitVector needed(loop->getNumResults());
  llvm::SetVector<Value> values;
  const auto need_inputs = [&](Operation* op) {
    op->walk([&](Operation* inner) { values.insert_range(inner->getOperands()); });
  };
  const auto need_carry = [&](unsigned i) {
    needed.set(i);
    values.insert(ir::returned_by(loop.getBody())[i]);
  };
  values.insert(ir::returned_by(loop.getCond())[0]);
  for (mlir::OpResult result : loop->getResults()) {
    if (!result.use_empty()) need_carry(result.getResultNumber());
  }
  for (mlir::Region& region : loop->getRegions()) {
    for (Operation& op : region.front()) {
      if (!mlir::isMemoryEffectFree(&op)) need_inputs(&op);
    }
  }
  llvm::DenseSet<Operation*> seen;
  for (size_t i = 0; i < values.size(); ++i) {
    if (Value(values[i]).getParentBlock()->getParentOp() != loop) continue;
    if (const auto carry = dyn_cast<mlir::BlockArgument>(values[i])) {
      need_carry(carry.getArgNumber());
    } else if (seen.insert(values[i].getDefiningOp()).second) {
      need_inputs(values[i].getDefiningOp());
    }
  }
  return needed;
}

WhileOp remove_dead_carries(WhileOp loop) {
  const llvm::BitVector dead = needed_carries(loop).flip();
  if (dead.none()) return loop;
  loop.getBody().front().getTerminator()->eraseOperands(dead);
  for (mlir::Region& region : loop->getRegions()) {
    erase_dead_ops(region.front());
    region.front().eraseArguments(dead);
  }
  loop->eraseOperands(dead);
  auto pruned = ir::Builder(loop).create<WhileOp>(loop->getOperandTypes(), loop->getOperands(),
                                                  loop->getAttrs());
  pruned.getCond().takeBody(loop.getCond());
  pruned.getBody().takeBody(loop.getBody());
  auto next = pruned->result_begin();
  for (mlir::OpResult result : loop->getResults()) {
    if (!dead[result.getResultNumber()]) result.replaceAllUsesWith(*next++);
  }
  loop.erase();
  add_note(pruned, llvm::Twine(dead.count()) + " unchanged or unread carries removed");
  return pruned;
}

// What is computed from broadcasts alone costs a kernel less to compute again than to read back,
// and a mask that stays within the kernel can tell it what to skip. Nor is a large tensor read
// faster for having been widened, or cut into patches.
bool would_inflate(Operation* op) {
  constexpr int64_t kLargeBytes = 1 << 20;
  if (is_widening(op) || isa<ir::WindowsOp>(op)) return byte_size(op->getResult(0)) > kLargeBytes;
  return is_elementwise(op) && (byte_size(op->getResult(0)) > kLargeBytes || isa<CompareOp>(op)) &&
         llvm::all_of(op->getOperands(), [](Value operand) {
           return isa_and_present<BroadcastInDimOp, IotaOp, ConstantOp>(operand.getDefiningOp());
         });
}

bool is_hoistable(Operation* op, WhileOp loop) {
  // A loop that was never meant to run might not end.
  if (!mlir::isMemoryEffectFree(op) || holds_while(op) || would_inflate(op)) return false;
  return llvm::none_of(join_values(op->getOperands(), captured_by(op)),
                       [&](Value input) { return input.getParentBlock()->getParentOp() == loop; });
}

void hoist_invariants(WhileOp loop) {
  int hoisted = 0;
  for (mlir::Region& region : loop->getRegions()) {
    for (Operation& op : llvm::make_early_inc_range(region.front().without_terminator())) {
      if (!is_hoistable(&op, loop)) continue;
      op.moveBefore(loop);
      hoisted += !isa<ConstantOp, BroadcastInDimOp, ReshapeOp, IotaOp, ir::EmptyOp>(op);
    }
  }
  if (hoisted > 0) add_note(loop, llvm::Twine(hoisted) + " invariant ops hoisted");
}

}  // namespace

mlir::LogicalResult optimize_loops(mlir::ModuleOp module, const Options& options) {
  // An outer loop's carry can die with an inner one's, and the other way round.
  for (int round = 0; round < 2; ++round) {
    module.walk([&](WhileOp loop) {
      if (is_enabled(options, "dead-carries")) {
        bypass_unchanged_carries(loop);
        loop = remove_dead_carries(loop);
      }
      if (is_enabled(options, "hoist")) hoist_invariants(loop);
    });
  }
  return mlir::success();
}

}  // namespace weft
