// The loop of a reduction. A float sum that takes its terms one after another loses digits in
// proportion to their number, so a long one goes through a tree of short loops instead: its error
// then grows with the logarithm, as a pairwise sum's does, for one more addition in each block.

#pragma once

#include "weft/backends/emit/loop_nest.h"
#include "weft/passes/analysis/access.h"

namespace weft {

class ReduceLoop {
 public:
  // Each turn of the loop takes in `terms` elements, one after another or in a ReduceLoop.
  // Without an op, it is a plain loop.
  ReduceLoop(LoopNest& nest, stablehlo::ReduceOp op, int64_t terms = 1);

  // As LoopNest's, with the partial results as carries.
  Values repeat(int64_t count, mlir::ValueRange partials, LoopNest::Body body,
                int64_t unroll = 1) const;
  // For a count that is known only at run time, and is at most `most`.
  Values loop(mlir::Value count, int64_t most, mlir::ValueRange partials,
              LoopNest::Body body) const;

 private:
  bool is_long(int64_t count) const { return is_float_sum_ && count > most_in_sequence_; }

  LoopNest& nest_;
  bool is_float_sum_;
  int64_t most_in_sequence_;  // The turns that may add to the given partial results directly.
  int64_t block_;             // The turns of a tree's innermost loop.
};

// One vector, whose lane i combines the lanes of the i-th, by the same tree however many there are.
// Their width is a power of two.
mlir::Value fold_lanes(CodeBuilder& b, mlir::ValueRange vectors,
                       llvm::function_ref<mlir::Value(mlir::Value, mlir::Value)> combine);

}  // namespace weft
