// Follows the tensors of a compiled module to where they came from, and to where they go.

#pragma once

#include <vector>

#include "llvm/ADT/DenseMap.h"

#include "weft/ir/ops.h"

namespace weft::explain {

// The numbers of the arguments of `main` that the fewest launches lie between them and `launch`.
std::vector<unsigned> nearest_arguments(mlir::func::FuncOp main, mlir::Operation* launch);

// An argument that is not donated, though a result is a new version of it and could take its place.
struct KeptState {
  unsigned argument;
  std::vector<mlir::Operation*> path;  // The ops that make the result of it, from the last.
};
std::vector<KeptState> find_kept_state(mlir::func::FuncOp main);

// What a loop leaves for the loop of its gradient.
struct Residuals {
  int64_t bytes = 0;
  mlir::Operation* forward = nullptr;  // The while op that makes them.
};
// For both of those while ops.
llvm::DenseMap<mlir::Operation*, Residuals> find_residuals(mlir::func::FuncOp main);

// If most of what a launch does is to put elements in other places: the result that gets them.
mlir::Value moved_result_of(mlir::Operation* launch);

}  // namespace weft::explain
