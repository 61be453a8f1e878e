// The first half of fusion: which ops are roots, computed once for each element, and which are
// inlined into whatever reads them.

#pragma once

#include "llvm/ADT/DenseSet.h"

#include "weft/passes/analysis/access.h"
#include "weft/passes/target.h"
#include "weft/runtime/options.h"

namespace weft {

// Whether an op can be part of a kernel. Control flow and stored constants cannot.
bool is_fusible(mlir::Operation* op);

struct FusionRoots {
  FusionRoots(mlir::Block& block, const Options& options, const Target& target);

  bool is_inlined(mlir::Value value) const;

  mlir::Block* block;
  llvm::DenseSet<mlir::Operation*> roots;
  // Reshapes that stay in the block, as another name for a buffer. Kernels still inline them.
  llvm::DenseSet<mlir::Operation*> aliases;
};

}  // namespace weft
