// From a scheduled function to the steps of a GPU program, and the kernels that they need.

#pragma once

#include "weft/backends/gpu/estimate.h"
#include "weft/backends/steps/step_builder.h"

namespace weft::gpu {

absl::StatusOr<ProgramOutline> outline_program(mlir::func::FuncOp main, const BufferPlans& plans,
                                               const Options& options, KernelWorks& works);

}  // namespace weft::gpu
