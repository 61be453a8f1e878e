#pragma once

#include "weft/ir/ops.h"

#define GET_OP_CLASSES
#include "weft/ir/kernel_ops.h.inc"

namespace weft {

// On a root within a weft.fusion: the number of its stage.
inline constexpr llvm::StringLiteral kStageAttribute = "weft.stage";

}  // namespace weft
