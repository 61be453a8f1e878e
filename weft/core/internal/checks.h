// Where a traced program's checks run. One inside a loop keeps that loop from becoming a kernel,
// and one on a GPU makes the host wait. Most checks test only indices, and need be in neither.

#pragma once

#include "weft/core/internal/trace.h"

namespace weft::detail {

// Moves each check that depends on no carry out of the scans, vmaps and checkpoints around it. It
// then tests all slices at once.
void hoist_checks(mlir::func::FuncOp main);

struct ArgumentChecks {
  ir::OwningModule module;     // Its @main has no results.
  std::vector<int> arguments;  // Those of the original @main that it takes.
};

// Takes out the checks that need only a little integer work on the arguments, if there are any.
std::optional<ArgumentChecks> extract_argument_checks(mlir::func::FuncOp main);

}  // namespace weft::detail
