// From optimised graph IR to a Program, as far as the CPU and GPU back ends share the way.

#pragma once

#include "weft/backends/emit/llvm_code.h"
#include "weft/backends/steps/step_builder.h"
#include "weft/passes/debug/dump.h"

namespace weft {

struct KernelSchedule {
  mlir::func::FuncOp main;
  BufferPlans buffers;
};

absl::StatusOr<KernelSchedule> schedule_kernels(mlir::ModuleOp module, const PassRunner& passes);

// Shares the outline's functions between at most `objects`, which the cores compile side by side.
absl::StatusOr<Program> generate_objects(
    const KernelSchedule& schedule, ProgramOutline outline, int objects,
    llvm::function_ref<absl::StatusOr<GeneratedCode>(DefineFunctions)> generate, Dump& dump);

}  // namespace weft
