// The code of a GPU kernel.

#pragma once

#include "weft/backends/gpu/kernel_plan.h"
#include "weft/backends/gpu/thread.h"

namespace weft::gpu {

struct Pointer {
  mlir::Value address;
  int alignment;
};

struct KernelArguments {
  llvm::SmallVector<Pointer> buffers;  // The fusion's operands, then its results.
  mlir::Value block;                   // Among the plan's; unused if there is only one.
  mlir::Value block_memory;            // Unused by a single thread, which has its stack.
};

// Appends the kernel's code to the builder's block. It does not end in a barrier.
void emit_kernel(CodeBuilder& b, const Thread& thread, const KernelPlan& plan,
                 const KernelArguments& arguments);

}  // namespace weft::gpu
