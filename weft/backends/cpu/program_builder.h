#pragma once

#include "weft/backends/cpu/processor.h"
#include "weft/backends/steps/step_builder.h"

namespace weft {

enum class ControlFlow : bool { interpreted, native };

// Lists the steps of a scheduled function. Equal kernels share one generated function.
absl::StatusOr<ProgramOutline> outline_program(mlir::func::FuncOp function,
                                               const BufferPlans& plans, ControlFlow control_flow,
                                               const Processor& processor, const Options& options);

}  // namespace weft
