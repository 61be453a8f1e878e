#pragma once

#include "llvm/IR/Function.h"

namespace weft {

// LLVM passes a wide vector from one basic block to another lane by lane, unless its length is a
// power of two: a matmul whose sums are 48 wide would run at a twentieth of its speed. This pads
// such vectors where they leave a block. It must come last, since InstCombine would undo it.
void pad_odd_vectors(llvm::Function& function);

}  // namespace weft
