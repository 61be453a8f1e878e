// Sorts of lines that are too long for one block of a grid, as graphs of gathers and short sorts.

#pragma once

#include "weft/ir/builder.h"

namespace weft {

// A block sorts lines of up to this length by itself, however few they are.
inline constexpr int64_t kLongestBlockSort = 2048;

// The positions that put each row of unsigned keys in a stable order, as i32.
mlir::Value merge_sort(ir::Builder& b, mlir::Value keys);

// The results of a sort with any comparator, from a bitonic network. They are a permutation even if
// the comparator is no order.
ir::Values bitonic_sort(ir::Builder& b, stablehlo::SortOp op);

}  // namespace weft
