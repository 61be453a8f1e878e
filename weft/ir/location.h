// Where an op came from. Locations follow JAX's convention, a name stack around a source line, so
// one reader serves traced and loaded programs. An inlined op's is CallSiteLoc(its own, the
// call's).

#pragma once

#include <string>

#include "mlir/IR/Location.h"

namespace weft::ir {

struct Origin {
  std::string scope;  // block3/attention
  std::string file;   // Empty if unknown.
  int line = 0;
  bool is_backward = false;

  // file:line, or nothing.
  std::string source() const;
};

mlir::Location make_location(mlir::MLIRContext* context, llvm::StringRef scope,
                             llvm::StringRef file, int line);

// For the ops that differentiate an op at `forward`.
mlir::Location backward_location(mlir::Location forward);

Origin origin_of(mlir::Location location);

}  // namespace weft::ir
