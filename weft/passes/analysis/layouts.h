// Reductions and matmuls, in the few dimensions that their kernels know.

#pragma once

#include "weft/ir/builder.h"
#include "weft/passes/analysis/views.h"

namespace weft {

// Tiles add their parts to a float sum one after another, so its error grows with their number.
// Each tile's own part is summed as a tree, and most tiles have four rows or more.
inline constexpr int64_t kMaxAccumulatedRows = 256;
// Fewer results than these in a row would not fill a vector.
inline constexpr int64_t kMinAccumulatedColumns = 8;

// The operand of a reduction as [leading, reduced, trailing].
struct ReduceLayout {
  explicit ReduceLayout(stablehlo::ReduceOp op);

  int64_t leading = 1;    // Kept dimensions before the first reduced one.
  int64_t reduced = 1;    // All reduced dimensions.
  int64_t trailing = 1;   // Kept dimensions after the last reduced one.
  int64_t innermost = 1;  // Reduced dimensions after the last kept one.
  bool is_one_block;      // No kept dimension lies between two reduced ones.
  bool rounds;            // It is a float sum.

  // Whether tiles may cut the reduced dimension, each adding its part to the result.
  bool accumulates() const;
};

// What the body computes, if elements may be combined in any order.
std::optional<ir::Combiner> commutative_combiner(stablehlo::ReduceOp op);

// Whether it has one result, a sum of floats.
bool is_float_sum(stablehlo::ReduceOp op);

// On a dot_general: oneDNN or cuBLASLt computes it.
inline constexpr llvm::StringLiteral kLibraryAttribute = "weft.library";
// On a dot_general: the large kernel generates it, in a way that no library call could. It says
// which: one of these two.
inline constexpr llvm::StringLiteral kKernelAttribute = "weft.kernel";
inline constexpr llvm::StringLiteral kByPanels = "panels", kByInnerProducts = "inner_products";
// Beside that: the left operand is a convolution's patches, which lie in runs of this length.
inline constexpr llvm::StringLiteral kDepthRunAttribute = "weft.depth_run";

// On two gathers that probably read neighbours: twice the pair's number, and one more on the later.
inline constexpr llvm::StringLiteral kPairAttribute = "weft.pair";

// On a view: it is copied, so that a matmul can read it in order.
inline constexpr llvm::StringLiteral kPackedAttribute = "weft.packed";

// A dot_general as lower-dots leaves it: [batch..., m, k] or [batch..., k, m], by [batch..., k, n].
struct MatmulLayout {
  explicit MatmulLayout(stablehlo::DotGeneralOp op);

  int64_t batch, m, n, k;
  bool lhs_transposed;
  bool is_large;  // A kernel of its own, with blocking and packing.

  bool takes_inner_products, reads_patches;
  int64_t depth_run;  // k, unless it reads patches.

  bool accumulates() const;
  // Whether it is worth blocking and packing, with elements of this size.
  bool outgrows_small_kernel(int64_t element_bytes) const;
};

}  // namespace weft
