#pragma once

#include "weft/backends/cpu/kernel_emitter.h"

namespace weft {

// Fills in the plan's tiles and tasks.
void plan_scatter(KernelPlan& plan);
void emit_scatter(const KernelContext& k, const Stage& stage);

}  // namespace weft
