// Turns StableHLO's collectives into weft.collective, and moves each to where its operand is ready.
// From here on they keep their order, so a gradient's reduction follows that gradient, and not the
// end of the backward pass. Assumes `partition` has run.

#include "llvm/Support/xxhash.h"
#include "mlir/IR/Iterators.h"

#include "weft/ir/import/parse.h"
#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/passes/analysis/views.h"
#include "weft/passes/expand/expand_collectives.h"
#include "weft/passes/pipeline.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;
using Kind = Collective::Kind;

bool is_index(Operation* op) { return isa<PartitionIdOp, ReplicaIdOp>(op); }

llvm::SmallVector<Operation*> collectives_in(mlir::ModuleOp module) {
  llvm::SmallVector<Operation*> ops;
  module.walk([&](Operation* op) {
    if (ir::is_collective(op)) ops.push_back(op);
  });
  return ops;
}

// Scaling or padding that only `op` reads moves with it.
void move_up(Operation* op, int depth = 0) {
  constexpr int kMaxDepth = 32;
  Operation* last = nullptr;
  for (Value operand : op->getOperands()) {
    Operation* source = operand.getDefiningOp();
    if (source == nullptr || source->getBlock() != op->getBlock()) continue;
    const bool is_light = is_elementwise(source) || is_view(source) || isa<PadOp>(source);
    if (isa<ConstantOp>(source) || (is_light && source->hasOneUse() && depth < kMaxDepth))
      move_up(source, depth + 1);
  }
  for (Value operand : op->getOperands()) {
    Operation* source = operand.getDefiningOp();
    if (source && source->getBlock() == op->getBlock() && (!last || last->isBeforeInBlock(source)))
      last = source;
  }
  if (last != nullptr) return op->moveAfter(last);
  op->moveBefore(&op->getBlock()->front());
}

ir::CollectiveOp create(ir::Builder& b, Kind kind, mlir::ValueRange inputs, mlir::Type result,
                        int64_t devices) {
  return ir::CollectiveOp::create(b, result, llvm::StringRef(Collective{kind}.name()), inputs,
                                  devices);
}

void lower(Operation* op, int64_t fingerprint) {
  const Kind kind = isa<AllReduceOp>(op)       ? Kind::all_reduce
                    : isa<ReduceScatterOp>(op) ? Kind::reduce_scatter
                    : isa<AllGatherOp>(op)     ? Kind::all_gather
                                               : Kind::broadcast;
  ir::Builder b(op);
  auto lowered = create(b, kind, op->getOperands(), op->getResult(0).getType(), ir::group_size(op));
  lowered.setFingerprint(fingerprint);
  if (auto broadcast = dyn_cast<CollectiveBroadcastOp>(op)) lowered.setRoot(ir::root_of(broadcast));
  if (op->getNumRegions() > 0) {
    const auto reduction = *reduction_of(op->getRegion(0), ir::dtype_of(op->getResult(0)));
    lowered.setReduction(Collective::kReductionNames[static_cast<int>(reduction)]);
  }
  op->replaceAllUsesWith(lowered);
  op->erase();
  move_up(lowered);
}

// Asked for once, so that it keeps no loop from becoming a kernel.
void lower_indices(mlir::func::FuncOp function) {
  Value index;
  function.walk([&](Operation* op) {
    if (!is_index(op)) return;
    ir::Builder b(&function.front().front());
    if (!index) index = create(b, Kind::device_index, {}, b.type(u32), 1).getResult(0);
    op->getResult(0).replaceAllUsesWith(index);
    op->erase();
  });
}

// Of all that decides which collectives run, and in what order.
int64_t fingerprint_of(mlir::ModuleOp module, const Options& options) {
  return llvm::xxh3_64bits(absl::StrCat(ir::to_text(module), options.runtime, options.fusion,
                                        options.disable, options.opt, options.onednn));
}

}  // namespace

mlir::LogicalResult lower_collectives(mlir::ModuleOp module, const Options& options,
                                      const Target& target) {
  if (has_shardings(module)) return module.emitError("`partition` must run before this pass");
  for (bool changed = true; std::exchange(changed, false);) {
    for (Operation* op : collectives_in(module)) changed |= expand_op(op, target);
  }
  module.walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([](Operation* op) {
    // A dump may hold overlaps, which the passes to come know nothing of.
    if (auto collective = dyn_cast<ir::CollectiveOp>(op)) collective.setOverlaps(false);
    if (isa<ir::AwaitOp>(op) || mlir::isOpTriviallyDead(op)) op->erase();
  });
  uint64_t fingerprint = fingerprint_of(module, options);
  for (auto function : module.getOps<mlir::func::FuncOp>()) lower_indices(function);
  for (Operation* op : collectives_in(module)) lower(op, fingerprint++);
  return mlir::success();
}

}  // namespace weft
