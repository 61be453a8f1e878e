#pragma once

#include <string_view>

#include "weft/ir/ops.h"
#include "weft/runtime/options.h"

namespace weft {

// The value of --matmul_precision that holds for one dot or convolution: the option's, or a finer
// one if the op asks for that.
std::string_view matmul_precision_of(mlir::Operation* op, const Options& options);

}  // namespace weft
