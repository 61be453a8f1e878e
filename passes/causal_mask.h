// What a tensor of [..., lines, columns] within a fusion shows of itself without being computed.

#ifndef WEFT_PASSES_CAUSAL_MASK_H_
#define WEFT_PASSES_CAUSAL_MASK_H_

#include <optional>

#include "mlir/IR/Value.h"

namespace weft {

// If `mask` is false wherever column > line + offset: that offset.
std::optional<int64_t> diagonal_of(mlir::Value mask, int64_t lines, int64_t columns);

// Whether each line repeats one element.
bool is_uniform_in_lines(mlir::Value tensor, int64_t columns);

}  // namespace weft

#endif  // WEFT_PASSES_CAUSAL_MASK_H_
