// What lies between a matmul and the memory that it reads.

#pragma once

#include <optional>

#include "weft/passes/analysis/index_expr.h"
#include "weft/passes/analysis/views.h"

namespace weft {

// On a reduce_precision: --matmul_precision put it there, so a library's mode may stand in for it.
inline constexpr llvm::StringLiteral kMatmulRoundingAttribute = "weft.matmul_precision";

// A conversion to a wider type.
bool is_widening(mlir::Operation* op);
// A sum or a product of a tensor and a broadcast, as when weights are scaled.
bool is_scaling(mlir::Operation* op);
// The operand that a view, a conversion or a scaling takes its elements from.
mlir::Value main_input(mlir::Operation* op);

// Whether it is a view of narrower numbers, which may have been scaled.
bool is_widened(mlir::Value operand);
// The dtype that it is a view of a conversion from, or else its own.
DType narrow_dtype(mlir::Value operand);

// The same views, made again of what they are views of a conversion from.
mlir::Value before_widening(mlir::OpBuilder& b, mlir::Value operand);

// Whether every element is a bf16.
bool holds_bf16(mlir::Value operand);
// The values that it can hold, if it is of integers that were 16 bits wide or less.
std::optional<Interval> narrow_range(mlir::Value operand);

// Whether both operands are views of bf16, or both of i8, which oneDNN multiplies as they are.
bool has_library_narrows(stablehlo::DotGeneralOp op);

// Whether it is a view of overlapping windows, as a convolution's patches are.
bool reads_patches(mlir::Value operand);

// Whether f32 holds a number that tensor cores take exactly: one of 16 bits, or rounded to tf32.
bool fits_tensor_cores(mlir::Value operand);

// The longest equal runs along a dimension within which memory has a fixed stride.
struct Run {
  int64_t length, stride;
};
Run run_along(mlir::Value operand, int64_t dim);

}  // namespace weft
