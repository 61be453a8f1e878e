// A large f32 matmul, with a kernel to itself. Each tile of the kernel is one block of the result.

#pragma once

#include "weft/backends/cpu/kernel_emitter.h"

namespace weft {

void plan_large_matmul(KernelPlan& plan);

// Also emits the kernel's second stage, if it has one, as the epilogue of each band of rows.
void emit_large_matmul(const KernelContext& k, const Stage& stage);

}  // namespace weft
