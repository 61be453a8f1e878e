#pragma once

#include "weft/backends/backend.h"

namespace weft {

// --opt=autotune: times generated code and oneDNN on each large matmul's shape and strides, and
// marks those on which oneDNN wins. Assumes `lower-dots` has run. Says what it measured, a line
// each.
absl::StatusOr<std::string> autotune_matmuls(mlir::ModuleOp module, const Backend& backend,
                                             const Options& options);

}  // namespace weft
