#pragma once

#include "weft/backends/cpu/kernel_emitter.h"

namespace weft {

// Each row of a register tile takes a general register, or an offset.
inline constexpr int64_t kMaxTileRows = 12;

// A small matmul of any type, as one stage among others. It reads its operands where they are.
void emit_matmul(const KernelContext& k, const Stage& stage);

}  // namespace weft
