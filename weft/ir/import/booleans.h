// MLIR prints a large constant in hex. For booleans, LLVM 22 has a bit for each, and the MLIR of
// later JAX versions a byte. Neither reads the other's.

#pragma once

#include <string>

#include "mlir/IR/Operation.h"

namespace weft::ir {

// Rewrites a byte for each as a bit for each.
std::string pack_boolean_constants(llvm::StringRef text);

// Whether it should be printed without hex.
bool has_boolean_constant(mlir::Operation* op);

}  // namespace weft::ir
