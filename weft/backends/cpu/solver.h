// Small factorisations and solves, with vectors across the batch or along the right side.

#pragma once

#include "weft/backends/cpu/kernel_emitter.h"

namespace weft {

void plan_solver(KernelPlan& plan);
void emit_solvers(const KernelContext& k, const Stage& stage);

}  // namespace weft
