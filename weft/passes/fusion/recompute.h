// Keeps attention's length-squared arrays out of memory between the forward and the backward pass.
//
// A matmul of little depth makes a result far larger than its operands. If that result, or what a
// softmax makes of it, is read again only after a detour through other kernels, then the late
// readers get a copy of the computation, which can join their kernel. The copy rounds the same way.

#pragma once

#include "mlir/IR/Block.h"

namespace weft {

// On the ops of such a copy, so that fusion does not pull them back into the first kernel.
inline constexpr llvm::StringLiteral kRecomputedAttribute = "weft.recomputed";

// Assumes `lower-dots` has run. Leaves dead ops behind, and CSE would undo it.
void recompute_wide_products(mlir::Block& block);

}  // namespace weft
