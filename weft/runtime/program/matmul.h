#pragma once

#include "weft/runtime/program/program.h"

namespace weft {

// result = lhs x rhs + residual + bias, for each matrix of a batch, summed in f32 or f64. The
// result and the residual are [batch, m, n] in row-major order, and the bias is [n].
struct Matmul {
  // A matrix within a buffer, in elements.
  struct Operand {
    int64_t offset = 0;
    int64_t batch_stride = 0;
    int64_t stride = 0;  // Between rows or, if it is transposed, between columns.
    bool transposed = false;
  };
  enum class Precision : uint8_t { highest, tf32, bf16 };  // Of f32 operands.

  // The call's operands are lhs, rhs, and the residual and the bias if there are any.
  static constexpr char kCallName[] = "cublaslt.matmul";
  static absl::StatusOr<Matmul> of(const Step::Call& call);
  Step::Call to_call() const;

  int64_t batch = 1, m = 0, n = 0, k = 0;
  Operand lhs, rhs;
  DType operand_dtype = f32, result_dtype = f32;
  Precision precision = Precision::highest;
  bool has_residual = false, has_bias = false;  // Both have the result's dtype.
};

}  // namespace weft
