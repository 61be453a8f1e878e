// Which dimension of each operand a dimension of an op's results follows. Fusion, the splitting of
// lanes and sharding all ask this.

#pragma once

#include <optional>

#include "weft/passes/analysis/views.h"

namespace weft {

// Stands for a dimension where an operand is the same all along that of the results.
inline constexpr int kRepeated = -1;

// One for each operand, such that slice i of the results along `d` needs only slice i of it.
// Nothing if the op mixes those slices, or has no rule here.
using OperandDims = std::optional<llvm::SmallVector<int>>;
OperandDims operand_dims(mlir::Operation* op, int d);

}  // namespace weft
