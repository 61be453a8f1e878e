// What one thread of a kernel can ask of the GPU, as ops of the gpu dialect.

#pragma once

#include "weft/backends/emit/code_builder.h"

namespace weft::gpu {

inline constexpr llvm::StringLiteral kSharedMemorySymbol = "weft_shared";
// NVVM's address spaces.
inline constexpr unsigned kGlobalSpace = 1, kSharedSpace = 3;

class Thread {
 public:
  using Value = mlir::Value;

  Thread(CodeBuilder& b, Value slots) : b_(b), slots_(slots) {}

  // Both are i32.
  Value id() const;
  Value block() const;

  Value slot(Arg number) const;  // As an i64.
  Value buffer(Arg slot_number) const;
  Value shared_memory() const;

  void barrier() const;
  // The `x` of the lane whose number is this one's xor `distance`. The whole warp must get here.
  Value shuffle_xor(Value x, int distance) const;

 private:
  template <typename Op, typename... Args>
  Op create(Args&&... args) const;

  CodeBuilder& b_;
  Value slots_;
};

// An empty gpu.module, for the caller to own.
mlir::Operation* create_module(mlir::MLIRContext& context);

// Defines a kernel as weft/runtime/gpu/kernel_abi.h describes it, for blocks of `threads`.
void define_kernel(CodeBuilder& b, llvm::StringRef name, int64_t slots, int64_t threads,
                   llvm::function_ref<void(const Thread&)> body);

}  // namespace weft::gpu
