#include "weft/passes/distribute/distribute.h"

#include "weft/ir/location.h"
#include "weft/ir/sdy/sharding_ops.h"
#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/passes/analysis/loop_notes.h"
#include "weft/runtime/base/status.h"

namespace weft {

using mlir::Operation;
using stablehlo::WhileOp;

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
