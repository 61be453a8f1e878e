#pragma once

#include "weft/passes/analysis/views.h"

namespace weft {

// Waking a second thread and moving data to its cache costs about as much as this many element
// operations, which take some five microseconds.
inline constexpr int64_t kParallelWork = 1 << 17;

// What a scatter's window costs, or a gather's short slice, each of which goes by itself.
inline constexpr int64_t kScalarCost = 64;

// Rough cost of one element, in vector instructions.
int64_t cost_of(mlir::Operation* op);
// Rough length of its code, in instructions.
int64_t code_size_of(mlir::Operation* op);

}  // namespace weft
