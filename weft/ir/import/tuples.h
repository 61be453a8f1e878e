#pragma once

#include "mlir/IR/BuiltinOps.h"

namespace weft::ir {

// Puts each tuple's tensors in its place, in order, also among a function's arguments and results.
// The module need not have been verified.
mlir::LogicalResult flatten_tuples(mlir::ModuleOp module);

}  // namespace weft::ir
