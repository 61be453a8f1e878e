// Control flow as native code: what sets `compiled` apart from `thunk`.

#ifndef WEFT_BACKENDS_CPU_CONTROL_FLOW_H_
#define WEFT_BACKENDS_CPU_CONTROL_FLOW_H_

#include "weft/backends/cpu/kernel_emitter.h"
#include "weft/passes/buffers.h"

namespace weft {

// Defines a function with the runtime's KernelFunction type, which has `slot_count` buffers.
void define_kernel(CodeBuilder& b, llvm::StringRef name, int slot_count,
                   llvm::function_ref<void(const KernelArguments&)> body);

// A loop that becomes one kernel, with all of its own kernels inlined and its small buffers in
// registers.
struct InlinedLoop {
  // Nothing if the loop has a kernel worth sharing between threads, a side effect, or too much
  // code.
  static std::optional<InlinedLoop> create(stablehlo::WhileOp loop, const BufferPlan& buffers,
                                           const Target& target, const Options& options);
  void emit(CodeBuilder& b, const KernelArguments& arguments) const;

  stablehlo::WhileOp loop;
  const BufferPlan* buffers;
  llvm::SetVector<int> buffer_ids;  // Its slots.
  std::map<mlir::Operation*, KernelPlan> kernels;
  int64_t scratch_bytes = 0;
  int64_t size = 0;  // In ops.
};

// Defines the function that takes a program's steps.
void define_entry(CodeBuilder& b, llvm::StringRef name, llvm::ArrayRef<Step> steps,
                  const Options& options);

}  // namespace weft

#endif  // WEFT_BACKENDS_CPU_CONTROL_FLOW_H_
