#pragma once

#include "weft/backends/cpu/kernel_emitter.h"

namespace weft {

void emit_row_reduce(const KernelContext& k, const Stage& stage);
void emit_accumulate(const KernelContext& k, const Stage& stage);

}  // namespace weft
