// Attention and its gradient, each as one kernel, in memory that grows with the length alone.

#pragma once

#include "weft/backends/cpu/kernel_emitter.h"

namespace weft {

// Whether `op` is attention with queries enough to fill vectors. Any other takes its expansion.
bool suits_attention_kernel(mlir::Operation* op);

void plan_attention(KernelPlan& plan);
void emit_attention(const KernelContext& k, const Stage& stage);

}  // namespace weft
