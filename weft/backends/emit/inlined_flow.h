// Loops and branches within one kernel, around kernels that are inlined into it.

#pragma once

#include "weft/backends/emit/code_builder.h"
#include "weft/ir/weft/kernel_ops.h"
#include "weft/passes/memory/buffers.h"

namespace weft {

// LLVM's time on one function grows as about the 1.8th power of its size.
inline constexpr int64_t kMaxInlinedOps = 3000;
inline constexpr int64_t kMaxInlinedCodeSize = 8000;  // One op, such as a sine, may be long.

// An index that is out of range takes the last branch.
Values emit_switch(CodeBuilder& b, mlir::Value index, size_t count,
                   llvm::ArrayRef<mlir::Type> results, llvm::function_ref<Values(size_t)> branch,
                   size_t first = 0);

// What a loop, or the function of a weft.lanes, consists of.
struct FlowContents {
  FlowContents(mlir::Operation* root, const BufferPlan& buffers);

  llvm::SetVector<int> buffer_ids;
  llvm::SmallVector<ir::FusionOp> kernels;
  int64_t ops = 0;
  bool can_be_inlined;  // It is short, and has no side effect and no lanes of its own.
};

// Where a weft.lanes keeps an argument or a result of its function.
struct LanesSlot {
  LanesSlot(ir::LanesOp lanes, const Buffer& buffer);

  int64_t slot;
  int64_t stride;  // From one call's part to the next, in bytes.
};

class FlowEmitter {
 public:
  explicit FlowEmitter(CodeBuilder& b) : b_(b) {}
  virtual ~FlowEmitter() = default;

 protected:
  void emit(mlir::Operation* op);
  Values emit(mlir::Region& region);

  virtual void emit_kernel(ir::FusionOp fusion) = 0;
  virtual void emit_copy(mlir::Value to, mlir::Value from) = 0;
  // A predicate or a branch's index, as an integer.
  virtual mlir::Value load_selector(mlir::Value tensor, int bits) = 0;
  // Whether a loop goes on, given its condition.
  virtual mlir::Value goes_on(llvm::function_ref<mlir::Value()> condition) { return condition(); }

  CodeBuilder& b_;
};

}  // namespace weft
