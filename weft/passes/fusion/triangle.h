// Finds the part of a kernel's work that a causal mask makes pointless.
//
// Take tensors of [..., rows, columns], and a select that replaces everything to the right of a
// diagonal, the *tail*, by zero or by a huge negative number. If what follows keeps the tail zero
// or negligible, until a sum, a maximum or a matmul absorbs it, then no stage needs to compute it.
//
// That holds only for some inputs: zero times an infinity is not zero, and in a row that is masked
// from end to end, the tail weighs as much as the rest. Guards state what is assumed. A tile that
// fails one is computed whole, so every input gives what it would without the skipping.

#pragma once

#include "weft/passes/fusion/stages.h"

namespace weft {

// A test of every element of a tensor that a tile of the kernel reads. NaN fails each of them.
struct Guard {
  enum class Test : uint8_t { at_least, magnitude_at_least, magnitude_at_most };

  mlir::Value tensor;
  Test test;
  double limit;
  int64_t stride = 1;    // So many neighbours are equal, and one stands for all.
  int64_t matrices = 0;  // If a tile reads the whole of a matrix: how many the tensor has.
  int64_t stage = -1;    // It is tested just before this one, or after the last.

  bool operator==(const Guard&) const = default;
};

struct Triangle {
  int64_t size, rows, columns;
  int64_t offset;  // Row i needs columns up to i + offset.
  // Roots of the masked shape, and those that absorb one.
  llvm::DenseSet<mlir::Operation*> producers, absorbers;
  std::vector<Guard> guards;

  bool cuts_short(mlir::Operation* root) const {
    return producers.contains(root) || absorbers.contains(root);
  }
  // By the rows of one of the kernel's `tiles`. It can exceed the columns that there are.
  IndexExpr needed_columns(IndexSpace& space, const IndexExpr& tile, int64_t tiles) const;
};

std::optional<Triangle> find_triangle(ir::FusionOp fusion);
// Nothing unless each of `tiles` is a part of one matrix, whose rows are whole multiples of `unit`.
std::optional<Triangle> find_triangle(ir::FusionOp fusion, int64_t tiles, int64_t unit);

}  // namespace weft
