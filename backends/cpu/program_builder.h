#ifndef WEFT_BACKENDS_CPU_PROGRAM_BUILDER_H_
#define WEFT_BACKENDS_CPU_PROGRAM_BUILDER_H_

#include <functional>

#include "weft/backends/cpu/target.h"
#include "weft/backends/emit/code_builder.h"
#include "weft/passes/buffers.h"
#include "weft/runtime/options.h"

namespace weft {

enum class ControlFlow : bool { interpreted, native };

// A function that the program needs, and that has yet to be generated. `define` only reads the IR.
struct PendingFunction {
  int64_t size;  // In ops.
  std::function<void(CodeBuilder&)> define;
};

struct ProgramOutline {
  Program program;  // All but its object code.
  std::vector<PendingFunction> functions;
};

// Lists the steps of a scheduled function. Equal kernels share one generated function.
absl::StatusOr<ProgramOutline> outline_program(mlir::func::FuncOp function,
                                               const BufferPlans& plans, ControlFlow control_flow,
                                               const Target& target, const Options& options);

// The steps, a line each, with their buffers.
std::string describe_steps(const Program& program);

}  // namespace weft

#endif  // WEFT_BACKENDS_CPU_PROGRAM_BUILDER_H_
