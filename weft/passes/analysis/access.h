// How an op reads its inputs, in the terms that fusion needs.
//
// Cut a tensor's elements, in row-major order, into R equal tiles. A read is aligned on R tiles if
// computing tile r of the op takes only tile r of the input. It is then aligned on any divisor of
// R, so a chain of reads is aligned on the greatest common divisor of its links. Ops whose reads of
// each other are aligned can share a kernel that takes one tile at a time through all of them.

#pragma once

#include "weft/passes/analysis/cost.h"
#include "weft/passes/analysis/layouts.h"

namespace weft {

struct Access {
  int64_t tiles = 1;
  bool identity = false;  // Element i reads element i, and no other.
  bool costly = false;    // Computing the input on demand would repeat work, or defeat vectors.

  // A gather reads a run of this many indices for each element. A concatenation of this many
  // columns reads one element of each for such a run. Together they are the identity.
  int64_t reads_runs_of = 0, makes_runs_of = 0;

  Access then(Access next) const;
};

// Visits the operands, and whatever the op's regions take from outside. The buffers that an op
// updates in place are left out.
void for_each_input(mlir::Operation* op, llvm::function_ref<void(mlir::Value, Access)> visit);

// The operands whose buffers become the op's results: of dynamic_update_slice, and of scatter.
mlir::OperandRange destinations_of(mlir::Operation* op);

// Whether a value is computed on demand, as part of the expression that reads it.
using IsInlined = llvm::function_ref<bool(mlir::Value)>;

// Visits the values at the leaves of the expression under `root`, once for each path to them.
void for_each_leaf(mlir::Operation* root, IsInlined is_inlined,
                   llvm::function_ref<void(mlir::Value, Access)> visit);

// How many consecutive elements can be computed without a jump in any address: the length of the
// best innermost loop. It divides the element count, and affects nothing but speed.
int64_t contiguous_run(mlir::Operation* op, IsInlined is_inlined);
int64_t contiguous_run(mlir::Value tensor, IsInlined is_inlined);

}  // namespace weft
