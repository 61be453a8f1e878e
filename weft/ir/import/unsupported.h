#pragma once

#include "absl/status/status.h"
#include "mlir/IR/BuiltinOps.h"

namespace weft::ir {

// Names, in one message, every op and type that weft lacks. The module need not be verified.
absl::Status refuse_unsupported(mlir::ModuleOp module);

}  // namespace weft::ir
