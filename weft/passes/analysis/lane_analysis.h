// Whether a loop is really many independent loops, side by side in the lanes of its carries.

#pragma once

#include <optional>

#include "weft/passes/analysis/dimension_map.h"

namespace weft {

// Stands for a dimension where a value is the same for every lane.
inline constexpr int kAllLanes = kRepeated;

struct Lanes {
  int64_t count;
  // The loop runs while any lane is active, and leaves the others as they are: what batching makes
  // of a while loop. Any group of its lanes can stop by itself.
  bool is_masked;
  // The dimension that runs over the lanes, for each value that the loop defines,
  llvm::DenseMap<mlir::Value, int> dims;
  // and for each use of one from outside, or of a constant.
  llvm::MapVector<mlir::OpOperand*, int> outside_uses;
};

// Nothing if one lane may read another, or if the loop has side effects.
std::optional<Lanes> find_lanes(stablehlo::WhileOp loop);

// Whether `condition`, in the loop's first region, says that any lane is active, and the body
// leaves the other lanes as they are.
bool masks_its_lanes(stablehlo::WhileOp loop, mlir::Value condition);

// Changes the number of lanes in the type of `value`, and in the attributes of its op.
void resize_lanes(mlir::Value value, int dim, int64_t size);

}  // namespace weft
