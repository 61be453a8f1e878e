// How a large matmul multiplies. A *word* is as wide as a sum. It holds one factor or, where the
// processor multiplies them all at once, two or four narrow ones from consecutive steps of the
// depth.

#pragma once

#include "weft/backends/cpu/processor.h"
#include "weft/backends/emit/code_builder.h"
#include "weft/ir/ops.h"

namespace weft {

class MatmulArithmetic {
 public:
  using Value = mlir::Value;

  MatmulArithmetic(stablehlo::DotGeneralOp op, const Processor& processor);

  DType sum() const { return sum_; }
  DType factor() const { return factor_; }
  int64_t per_word() const { return size_of(sum_) / size_of(factor_); }
  int64_t lanes() const { return lanes_; }

  mlir::Type sum_type(CodeBuilder& b) const;
  mlir::Type word_type(CodeBuilder& b) const;
  // The bits of the factor that an operand's element is equal to.
  Value to_factor(CodeBuilder& b, Value element) const;
  // Of words. Narrow factors need whole vectors.
  Value multiply_add(CodeBuilder& b, Value left, Value right, Value total) const;

 private:
  Value multiply_add_vector(CodeBuilder& b, Value left, Value right, Value total) const;

  DType sum_, factor_;
  int64_t lanes_;
  bool is_left_unsigned_ = false;  // Of bytes, one side is signed and the other is not.
};

}  // namespace weft
