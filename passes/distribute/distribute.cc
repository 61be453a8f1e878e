#include "weft/passes/distribute/distribute.h"

#include "weft/ir/collective_ops.h"
#include "weft/ir/location.h"
#include "weft/ir/sharding_ops.h"
#include "weft/passes/loop_notes.h"
#include "weft/passes/passes.h"
#include "weft/runtime/status.h"

namespace weft {
namespace {

using llvm::isa;
using mlir::Operation;
using stablehlo::WhileOp;

// `local-conditions` looks for loops as `partition` leaves them, so nothing goes between the two.
// clang-format off
const std::string kShardingPasses[] = {
    "expand", "inline", "raise-loops", "lower-scan", "simplify", "optimize-loops", "simplify",
    "partition", "local-conditions", "simplify", "optimize-loops"};
// clang-format on

bool holds(mlir::ModuleOp module, llvm::function_ref<bool(Operation*)> is_wanted) {
  const auto visit = [&](Operation* op) {
    return is_wanted(op) ? mlir::WalkResult::interrupt() : mlir::WalkResult::advance();
  };
  return module.walk(visit).wasInterrupted();
}

// A line for each collective, with the reason for it, and for each loop.
std::string describe_collectives(mlir::ModuleOp module) {
  std::string text;
  module.walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    if (!ir::is_collective(op) && !isa<WhileOp>(op)) return;
    for (Operation* outer = op; (outer = outer->getParentOfType<WhileOp>());) text += "  ";
    const std::string source = ir::origin_of(op->getLoc()).source();
    absl::StrAppend(
        &text, op->getName().stripDialect().str(),
        isa<WhileOp>(op) ? "" : " of " + ir::array_type_of(op->getResult(0)).to_string(),
        source.empty() ? "" : " at ", source, ": ",
        notes_of(op).empty() ? "as written" : notes_of(op), "\n");
  });
  return text;
}

}  // namespace

absl::Status distribute(mlir::ModuleOp module, const Options& options, Dump& dump) {
  if (has_shardings(module)) {
    WEFT_RETURN_IF_ERROR(run_passes(module, kShardingPasses, options, &dump));
  } else if (!has_collectives(module)) {
    return absl::OkStatus();
  }
  if (dump.is_on())
    WEFT_RETURN_IF_ERROR(dump.write("collectives.txt", describe_collectives(module)));
  return run_passes(module, {{"lower-collectives"}}, options, &dump);
}

bool has_shardings(mlir::ModuleOp module) {
  return holds(module, llvm::IsaPred<sdy::ManualComputationOp, sdy::ShardingConstraintOp>);
}

bool has_collectives(mlir::ModuleOp module) {
  return holds(module, [](Operation* op) {
    return ir::is_collective(op) ||
           isa<stablehlo::PartitionIdOp, stablehlo::ReplicaIdOp, ir::CollectiveOp>(op);
  });
}

absl::StatusOr<Partition> partition_of(mlir::func::FuncOp main) {
  const auto found = main->getAttrOfType<mlir::DenseI64ArrayAttr>(kPartitionAttribute);
  if (!found) return Partition();
  const ir::DimsRef numbers = found.asArrayRef();
  if (numbers.empty() || numbers[0] < 1 || numbers[0] > sdy::kMaxDevices) {
    return invalid("@main has a malformed ", kPartitionAttribute.str());
  }
  Partition partition{.devices = static_cast<int>(numbers[0])};
  for (size_t i = 1; i + 1 < numbers.size(); i += 2) {
    (i / 2 < main.getNumArguments() ? partition.arguments : partition.results)
        .push_back({static_cast<int>(numbers[i]), numbers[i + 1]});
  }
  return partition;
}

}  // namespace weft
