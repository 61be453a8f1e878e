#pragma once

#include <memory>

#include "absl/status/status.h"
#include "mlir/IR/MLIRContext.h"

namespace weft::ir {

// A single-threaded context with the dialects of the graph IR, and no others.
std::unique_ptr<mlir::MLIRContext> make_context();

// MLIR and LLVM end the process when an allocation fails. This fails first, if a limit on the
// address space leaves too little to work on `root`.
absl::Status require_memory_for(mlir::Operation* root);

}  // namespace weft::ir
