// Small combinations of ops that both differentiation and batching build.

#pragma once

#include "weft/ir/builder.h"

namespace weft {

// Splits a dimension into [count, rest], and moves the first part to the front.
mlir::Value split_to_leading(ir::Builder& b, mlir::Value x, int64_t dimension, int64_t count);
// The inverse: the leading dimension becomes the major part of `dimension` of what is left.
mlir::Value fold_leading_into(ir::Builder& b, mlir::Value x, int64_t dimension);

// Each matrix, with zeros beyond one triangle, and on the diagonal too if `is_strict`.
mlir::Value keep_triangle(ir::Builder& b, mlir::Value x, bool is_lower, bool is_strict = false);

// x[..., indices[..., i]] at each i.
mlir::Value take_along_last(ir::Builder& b, mlir::Value x, mlir::Value indices);

// The row of a matrix of `rows` that the swaps of weft.lu bring to each place.
mlir::Value permutation_of(ir::Builder& b, mlir::Value pivots, int64_t rows);

// A gather's start indices, moved as the gather moves them so that each slice fits.
mlir::Value clamp_starts(ir::Builder& b, mlir::Value indices,
                         stablehlo::GatherDimensionNumbersAttr numbers, ir::DimsRef operand_shape,
                         ir::DimsRef slice_sizes);

}  // namespace weft
