// A cumulative sum, product, maximum or minimum, in one pass.

#pragma once

#include "weft/backends/cpu/kernel_emitter.h"

namespace weft {

// Whether `op` is one that this kernel should take. The others have an expansion, which fuses.
bool is_running_total(mlir::Operation* op);

void plan_running_total(KernelPlan& plan);
void emit_running_total(const KernelContext& k, const Stage& stage);

}  // namespace weft
