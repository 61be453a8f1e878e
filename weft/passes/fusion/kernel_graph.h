// The second half of fusion: which roots share a kernel.

#pragma once

#include <vector>

#include "weft/passes/fusion/fusion_roots.h"
#include "weft/runtime/options.h"

namespace weft {

// Of a weft.fusion in a dump: for each operand, why its maker is not part of the kernel.
inline constexpr llvm::StringLiteral kApartAttribute = "weft.apart";

// The roots of one kernel, or a single op that stays as it is.
struct Cluster {
  std::vector<mlir::Operation*> ops;  // In the block's order.
  bool is_kernel;
  int64_t tiles;
  // Only for a dump: why each root that this kernel reads is in another.
  llvm::DenseMap<mlir::Operation*, const char*> apart;
};

// In an order in which they can run. Without fusion, each root is a kernel.
std::vector<Cluster> cluster_roots(const FusionRoots& roots, const Options& options,
                                   const Target& target);

}  // namespace weft
