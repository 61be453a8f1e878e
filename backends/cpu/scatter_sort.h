// The two kernels in which data decides where an element goes.

#ifndef WEFT_BACKENDS_CPU_SCATTER_SORT_H_
#define WEFT_BACKENDS_CPU_SCATTER_SORT_H_

#include "weft/backends/cpu/kernel_emitter.h"

namespace weft {

// One window after another, on one thread, so that collisions resolve the same way on every run.
void emit_scatter(const KernelContext& k, const Stage& stage);

// A stable merge sort of each line's positions. It stays in bounds whatever the comparator says.
void emit_sort(const KernelContext& k, const Stage& stage);

}  // namespace weft

#endif  // WEFT_BACKENDS_CPU_SCATTER_SORT_H_
