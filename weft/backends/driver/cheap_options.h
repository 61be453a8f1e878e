#pragma once

#include <optional>

#include "mlir/IR/BuiltinOps.h"

#include "weft/runtime/options.h"

namespace weft {

// If a call of the program takes less time than compiling it with `options` would: options that
// compile it sooner, and give the same bits.
std::optional<Options> cheap_options(mlir::ModuleOp module, const Options& options);

}  // namespace weft
