// Finds the part of a kernel's work that a causal mask makes pointless.
//
// Take tensors of [..., lines, columns], and a select that replaces everything to the right of a
// diagonal by zero or by a huge negative number. If what follows keeps that part zero or
// negligible, until a sum, a maximum or a matmul absorbs it, then no stage needs to compute it.
// This is the one place where a NaN or an infinity can go unnoticed: at masked positions that are
// skipped.

#ifndef WEFT_PASSES_TRIANGLE_H_
#define WEFT_PASSES_TRIANGLE_H_

#include "weft/passes/stages.h"

namespace weft {

struct Triangle {
  int64_t size, lines, columns;
  int64_t offset;  // Line i needs columns up to i + offset.
  // Roots of the masked shape, and those that absorb one.
  llvm::DenseSet<mlir::Operation*> producers, absorbers;

  bool cuts_short(mlir::Operation* root) const {
    return producers.contains(root) || absorbers.contains(root);
  }
  // By the lines of one of the kernel's `rows`. It can exceed the columns that there are.
  IndexExpr needed_columns(IndexSpace& space, const IndexExpr& row, int64_t rows) const;
};

// Nothing unless each of `rows` is a part of one matrix, whose lines are whole multiples of `unit`.
std::optional<Triangle> find_triangle(ir::FusionOp fusion, int64_t rows, int64_t unit);

}  // namespace weft

#endif  // WEFT_PASSES_TRIANGLE_H_
