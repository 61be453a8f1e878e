// What the passes that spread a program over devices leave behind.

#pragma once

#include "mlir/Dialect/Func/IR/FuncOps.h"

#include "weft/passes/pipeline.h"
#include "weft/runtime/program/collective.h"

namespace weft {

// A line for each collective, with the reason for it, and for each loop.
std::string describe_collectives(mlir::ModuleOp module);

absl::StatusOr<Partition> partition_of(mlir::func::FuncOp main);

}  // namespace weft
