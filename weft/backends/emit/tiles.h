// What cutting a fusion into a number of tiles implies, on any processor.

#pragma once

#include "weft/passes/fusion/stages.h"

namespace weft {

// Runs of tiles that can go to different threads. Zero if the stages cannot be cut into this many.
int64_t independent_tasks(int64_t tiles, llvm::ArrayRef<Stage> stages);

// The length of a stage's innermost loop, over all tiles.
int64_t contiguous_run(const Stage& stage);

// Holds one tile of each value that a later stage reads, and that is no result.
struct ScratchLayout {
  llvm::DenseMap<mlir::Value, int64_t> offsets;
  int64_t bytes = 0;
};

class ScratchPlanner {
 public:
  ScratchPlanner(ir::FusionOp fusion, llvm::ArrayRef<Stage> stages, int64_t alignment);

  // A value takes over the memory of one of its size that has been read for the last time.
  ScratchLayout lay_out(int64_t tiles) const;

 private:
  llvm::ArrayRef<Stage> stages_;
  int64_t alignment_;
  llvm::DenseMap<mlir::Value, size_t> last_readers_;
};

}  // namespace weft
