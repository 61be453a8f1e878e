#pragma once

#include "weft/backends/cpu/kernel_emitter.h"

namespace weft {

// For a comparator that `lower-sorts` does not know: a stable merge sort of each row's positions.
// It stays in bounds whatever the comparator says.
void emit_sort(const KernelContext& k, const Stage& stage);

}  // namespace weft
