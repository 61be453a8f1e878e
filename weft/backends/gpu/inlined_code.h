// Control flow that becomes one kernel: a small loop, or the function of a weft.lanes. A single
// thread runs it, with its buffers in registers, or else one block, with them in shared memory.

#pragma once

#include "weft/backends/emit/inlined_flow.h"
#include "weft/backends/gpu/kernel_emitter.h"

namespace weft::gpu {

class InlinedCode {
 public:
  // Nothing if the loop has a kernel worth more than a block, a side effect, or too much code.
  static std::optional<InlinedCode> of_loop(stablehlo::WhileOp loop, const BufferPlan& buffers,
                                            const Options& options);
  // Each call has a thread or a block. Its slots are the op's operands and results.
  static InlinedCode of_lanes(ir::LanesOp lanes, const BufferPlan& buffers, const Options& options);

  void emit(CodeBuilder& b, const Thread& thread, mlir::Value block_memory) const;

  // A loop's slots.
  llvm::ArrayRef<int> buffer_ids() const { return contents_.buffer_ids.getArrayRef(); }
  const Launch& launch() const { return launch_; }
  int64_t size() const { return contents_.ops; }  // In ops.

 private:
  class Emitter;

  InlinedCode(mlir::Operation* root, ir::LanesOp lanes, const BufferPlan& buffers);

  void plan(const Options& options);
  bool is_temporary(const Buffer& buffer) const {
    return lanes_ && buffer.space == Buffer::Space::arena;
  }

  mlir::Operation* root_;
  ir::LanesOp lanes_;
  const BufferPlan* buffers_;
  FlowContents contents_;
  int64_t team_size_ = 1;
  Launch launch_;
  std::map<mlir::Operation*, KernelPlan> kernels_;
  // The buffers that are kept close, and for a block, where in its memory.
  llvm::DenseMap<int, int64_t> offsets_;
};

}  // namespace weft::gpu
