// Control flow as native code: what sets `compiled` apart from `thunk`.

#pragma once

#include "weft/backends/cpu/kernel_emitter.h"
#include "weft/backends/emit/inlined_flow.h"

namespace weft {

// Defines a function with the runtime's KernelFunction type, which has `slot_count` buffers.
void define_kernel(CodeBuilder& b, llvm::StringRef name, int slot_count,
                   llvm::function_ref<void(const KernelArguments&)> body);

// The same, for code that is left to LLVM's vectoriser. It learns which slots hold the same buffer,
// and with `tells_distinct`, that the others never overlap.
void define_kernel_for_llvm(CodeBuilder& b, llvm::StringRef name, llvm::ArrayRef<int> buffer_ids,
                            bool tells_distinct,
                            llvm::function_ref<void(const KernelArguments&)> body);

// Control flow that becomes one kernel, with all of its own kernels inlined and its small buffers
// in registers: a small loop, or the function of a weft.lanes.
class InlinedCode {
 public:
  // Nothing if the loop has a kernel worth sharing between threads, a side effect, or too much
  // code.
  static std::optional<InlinedCode> of_loop(stablehlo::WhileOp loop, const BufferPlan& buffers,
                                            const Processor& processor, const Options& options);
  // Each task is one call. Its slots are the op's operands and results.
  static InlinedCode of_lanes(ir::LanesOp lanes, const BufferPlan& buffers,
                              const Processor& processor, const Options& options);

  void emit(CodeBuilder& b, const KernelArguments& arguments) const;

  llvm::ArrayRef<int> buffer_ids() const {
    return contents_.buffer_ids.getArrayRef();
  }  // A loop's slots.
  int64_t scratch_bytes() const { return kernel_scratch_ + (lanes_ ? buffers_->arena_bytes : 0); }
  int64_t size() const { return contents_.ops; }  // In ops.

 private:
  class Emitter;

  InlinedCode(mlir::Operation* root, const BufferPlan& buffers, const Processor& processor,
              const Options& options);

  mlir::Operation* root_;
  ir::LanesOp lanes_;
  const BufferPlan* buffers_;
  FlowContents contents_;
  std::map<mlir::Operation*, KernelPlan> kernels_;
  int64_t kernel_scratch_ = 0;
};

// Defines the function that takes a program's steps.
void define_entry(CodeBuilder& b, llvm::StringRef name, llvm::ArrayRef<Step> steps);

}  // namespace weft
