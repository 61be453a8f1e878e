#ifndef WEFT_BACKENDS_CPU_PROGRAM_BUILDER_H_
#define WEFT_BACKENDS_CPU_PROGRAM_BUILDER_H_

#include "weft/backends/cpu/target.h"
#include "weft/backends/steps/step_builder.h"

namespace weft {

enum class ControlFlow : bool { interpreted, native };

// Lists the steps of a scheduled function. Equal kernels share one generated function.
absl::StatusOr<ProgramOutline> outline_program(mlir::func::FuncOp function,
                                               const BufferPlans& plans, ControlFlow control_flow,
                                               const Target& target, const Options& options);

}  // namespace weft

#endif  // WEFT_BACKENDS_CPU_PROGRAM_BUILDER_H_
