#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace weft::ir {

// Where a collective names axes of a mesh, lists the devices of its groups instead. The module need
// not be verified. Fails after emitting a diagnostic.
mlir::LogicalResult list_replica_groups(mlir::ModuleOp module);

}  // namespace weft::ir
