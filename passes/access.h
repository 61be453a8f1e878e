// How an op reads its inputs, in the terms that fusion needs.
//
// Cut a tensor's elements, in row-major order, into R equal rows. A read is aligned on R rows if
// computing row r of the op takes only row r of the input. It is then aligned on any divisor of R,
// so a chain of reads is aligned on the greatest common divisor of its links. Ops whose reads of
// each other are aligned can share a kernel that takes one row at a time through all of them.

#ifndef WEFT_PASSES_ACCESS_H_
#define WEFT_PASSES_ACCESS_H_

#include "weft/ir/builder.h"
#include "weft/passes/views.h"

namespace weft {

struct Access {
  int64_t rows = 1;
  bool identity = false;  // Element i reads element i, and no other.
  bool costly = false;    // Computing the input on demand would repeat work, or defeat vectors.

  Access then(Access next) const;
};

// Visits the operands, and whatever the op's regions take from outside. The buffers that an op
// updates in place are left out.
void for_each_input(mlir::Operation* op, llvm::function_ref<void(mlir::Value, Access)> visit);

// The operands whose buffers become the op's results: of dynamic_update_slice, and of scatter.
mlir::OperandRange destinations_of(mlir::Operation* op);

// Whether a value is computed on demand, as part of the expression that reads it.
using IsInlined = llvm::function_ref<bool(mlir::Value)>;

// Visits the values at the leaves of the expression under `root`, once for each path to them.
void for_each_leaf(mlir::Operation* root, IsInlined is_inlined,
                   llvm::function_ref<void(mlir::Value, Access)> visit);

// How many consecutive elements can be computed without a jump in any address: the length of the
// best innermost loop. It divides the element count, and affects nothing but speed.
int64_t contiguous_run(mlir::Operation* op, IsInlined is_inlined);
int64_t contiguous_run(mlir::Value tensor, IsInlined is_inlined);

// Rough cost of one element, in vector instructions.
int64_t cost_of(mlir::Operation* op);
// Rough length of its code, in instructions.
int64_t code_size_of(mlir::Operation* op);

// Rows add their parts to a float sum one after another, so its error grows with their number. Each
// row's own part is summed as a tree, and most rows have four lines or more.
inline constexpr int64_t kMaxAccumulatedLines = 256;
// Fewer results than these in a line would not fill a vector.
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

  // Whether rows may cut the reduced dimension, each adding its part to the result.
  bool accumulates() const;
};

// What the body computes, if elements may be combined in any order.
std::optional<ir::Combiner> commutative_combiner(stablehlo::ReduceOp op);

// Whether it has one result, a sum of floats.
bool is_float_sum(stablehlo::ReduceOp op);

// On a dot_general: oneDNN or cuBLASLt computes it.
inline constexpr llvm::StringLiteral kLibraryAttribute = "weft.library";
// On a view: it is copied, so that a matmul can read it in order.
inline constexpr llvm::StringLiteral kPackedAttribute = "weft.packed";

// A dot_general as lower-dots leaves it: [batch..., m, k] or [batch..., k, m], by [batch..., k, n].
struct MatmulLayout {
  explicit MatmulLayout(stablehlo::DotGeneralOp op);

  int64_t batch, m, n, k;
  bool lhs_transposed;
  bool is_large;  // A kernel of its own, with blocking and packing.

  bool accumulates() const;
};

}  // namespace weft

#endif  // WEFT_PASSES_ACCESS_H_
