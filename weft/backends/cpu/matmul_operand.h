// Reads an operand of a large matmul as words. Its elements come through the element emitter, so
// whatever converts or scales them runs on the way in.

#pragma once

#include "weft/backends/cpu/matmul_blocking.h"

namespace weft {

// The steps of the depth that are being multiplied.
struct Slab {
  mlir::Value start, steps;
};

// A *line* is a row of the left operand, or a column of the right one.
class MatmulOperand {
 public:
  using Value = mlir::Value;

  MatmulOperand(const KernelContext& k, stablehlo::DotGeneralOp op, int position,
                const Blocking& blocking, IndexExpr matrix);

  // Of the memory that it comes from, in elements. These mean nothing for patches.
  Value address(Arg line, Arg depth) const;
  int64_t line_stride() const { return line_stride_; }
  int64_t depth_stride() const { return depth_stride_; }
  int64_t element_bytes() const { return size_of(stored_); }
  // Whether that memory holds the words themselves.
  bool is_stored() const { return is_stored_; }

  // One step's word of each of `lines`.
  Value across(const IndexExpr& lines, const IndexExpr& step) const;
  // `count` elements of one line, as `width` words that end in zeros.
  Value along(const IndexExpr& line, const IndexExpr& depth, int64_t count, int64_t width) const;

  // These take `count` lines from `first`: to [step, line], and to [line, padded slab].
  void pack_by_steps(Value first, int64_t count, Slab slab, Value to) const;
  void pack_by_lines(Value first, int64_t count, Slab slab, Value to) const;
  // One step of the former, which is its fastest order when the lines are adjacent in memory.
  void pack_step(Value first, int64_t count, Value step, Value to) const;

 private:
  Value element(const IndexExpr& line, const IndexExpr& depth) const;
  Value moved(Value pointer, Arg words) const;
  // Covers the slab's whole words with vectors of `width`, and gives the first step that it left.
  Value for_each_vector(Slab slab, int64_t width,
                        llvm::function_ref<void(const IndexExpr& depth, Value step)> body) const;

  const KernelContext& k_;
  CodeBuilder& b_;
  const Blocking& s_;
  const Value operand_;
  const IndexExpr matrix_;
  const bool has_depth_first_;
  const int64_t lines_, per_word_;
  Value pointer_;
  DType stored_;
  int64_t line_stride_, depth_stride_;
  bool is_stored_;
};

}  // namespace weft
