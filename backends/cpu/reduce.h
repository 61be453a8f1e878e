#ifndef WEFT_BACKENDS_CPU_REDUCE_H_
#define WEFT_BACKENDS_CPU_REDUCE_H_

#include "weft/backends/cpu/kernel_emitter.h"

namespace weft {

// The results at `index`, combining one element after another. Each lane is a result of its own.
Values reduce_in_order(const KernelContext& k, stablehlo::ReduceOp op, const Index& index);

void emit_row_reduce(const KernelContext& k, const Stage& stage);
void emit_accumulate(const KernelContext& k, const Stage& stage);

}  // namespace weft

#endif  // WEFT_BACKENDS_CPU_REDUCE_H_
