// The ops of transform_ops.td.

#pragma once

#include "weft/ir/ops.h"

#define GET_OP_CLASSES
#include "weft/ir/transform_ops.h.inc"

namespace weft::ir {

// An integer attribute of a stablehlo.while: it never runs more steps, so its gradient can keep
// what it needs of each in a buffer of that length.
inline constexpr llvm::StringLiteral kMaxSteps = "weft.max_steps";

}  // namespace weft::ir
