// The two kernels in which data decides where an element goes.

#pragma once

#include "weft/backends/cpu/kernel_emitter.h"

namespace weft {

// One window after another, on one thread, so that collisions resolve the same way on every run.
void emit_scatter(const KernelContext& k, const Stage& stage);

// A stable merge sort of each row's positions. It stays in bounds whatever the comparator says.
void emit_sort(const KernelContext& k, const Stage& stage);

}  // namespace weft
