// The way from graph IR to a Program, in the stretches that the CPU and GPU back ends share.

#ifndef WEFT_BACKENDS_STEPS_PIPELINE_H_
#define WEFT_BACKENDS_STEPS_PIPELINE_H_

#include "weft/backends/emit/llvm_code.h"
#include "weft/backends/steps/step_builder.h"
#include "weft/passes/dump.h"

namespace weft {

// Leaves only the ops that kernels know, with loops optimised and matmuls in their one form.
absl::Status optimize_graph(mlir::ModuleOp module, const Options& options, Dump& dump);

struct KernelSchedule {
  mlir::func::FuncOp main;
  BufferPlans buffers;
};

absl::StatusOr<KernelSchedule> schedule_kernels(mlir::ModuleOp module, const Options& options,
                                                Dump& dump);

// Shares the outline's functions between the cores, each of which makes one object of its share.
absl::StatusOr<Program> generate_objects(
    const KernelSchedule& schedule, ProgramOutline outline,
    llvm::function_ref<absl::StatusOr<GeneratedCode>(DefineFunctions)> generate, Dump& dump);

}  // namespace weft

#endif  // WEFT_BACKENDS_STEPS_PIPELINE_H_
