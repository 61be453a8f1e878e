// A large f32 matmul, with a kernel to itself. Each row of the kernel is one block of the result.

#ifndef WEFT_BACKENDS_CPU_LARGE_MATMUL_H_
#define WEFT_BACKENDS_CPU_LARGE_MATMUL_H_

#include "weft/backends/cpu/kernel_emitter.h"

namespace weft {

void plan_large_matmul(KernelPlan& plan);

// Also emits the kernel's second stage, if it has one, as the epilogue of each tile.
void emit_large_matmul(const KernelContext& k, const Stage& stage);

}  // namespace weft

#endif  // WEFT_BACKENDS_CPU_LARGE_MATMUL_H_
