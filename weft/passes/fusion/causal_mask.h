// What a tensor of [..., rows, columns] shows of itself without being computed.

#pragma once

#include <optional>

#include "weft/ir/ops.h"

namespace weft {

// If `mask` is false wherever column > row + offset: that offset.
std::optional<int64_t> diagonal_of(mlir::Value mask, int64_t rows, int64_t columns);

struct Diagonal {
  int64_t rows, columns, offset;
};
// The same for the predicate of a select between floats, in its last two dimensions that count.
std::optional<Diagonal> diagonal_of(stablehlo::SelectOp select);

// Whether each row repeats one element.
bool is_uniform_in_rows(mlir::Value tensor, int64_t columns);

}  // namespace weft
