// The shape rules of the structural ops. Verifiers and builders share them; each gives the result's
// shape, or says what is wrong with the attributes.

#pragma once

#include <string>

#include "absl/status/statusor.h"

#include "weft/ir/ops.h"
#include "weft/ir/types.h"

namespace weft::ir {

// [begin, end).
Dims dim_range(int64_t begin, int64_t end);
// The numbers below `rank` that are in neither list, in order.
Dims other_dims(int64_t rank, DimsRef taken, DimsRef also_taken = {});
// values[dims[0]], values[dims[1]], ...
Dims pick(DimsRef values, DimsRef dims);
Dims join(DimsRef a, DimsRef b, DimsRef c = {});
Dims invert_permutation(DimsRef permutation);
int64_t product(DimsRef values);
std::string to_string(DimsRef dims);

// Fails unless `dims` are distinct and below `rank`.
absl::Status validate_dims(DimsRef dims, int64_t rank);

// A window that slides over a padded and dilated base. An empty field stands for its default.
struct Window {
  Dims sizes, strides, low, high, base_dilations, dilations;

  Window with_defaults() const;
  // As the ops store it: [[low, high], ...].
  mlir::DenseIntElementsAttr padding(mlir::MLIRContext* context) const;
};

// With every field filled. A convolution's covers its spatial dimensions.
Window window_of(stablehlo::ReduceWindowOp op);
Window window_of(stablehlo::SelectAndScatterOp op);
Window window_of(stablehlo::ConvolutionOp op);
Window window_of(WindowsOp op);

// The type that a dot_general or convolution converts its operands to and sums in: the result's,
// or if that is inexact, the widest such in sight and at least f32.
DType accumulator_of(DType lhs, DType rhs, DType result);

using ShapeOr = absl::StatusOr<Dims>;

ShapeOr transpose_shape(DimsRef operand, DimsRef permutation);
ShapeOr slice_shape(DimsRef operand, DimsRef starts, DimsRef limits, DimsRef strides);
ShapeOr pad_shape(DimsRef operand, DimsRef low, DimsRef high, DimsRef interior);
ShapeOr concatenate_shape(mlir::ValueRange inputs, int64_t dimension);
ShapeOr bitcast_shape(DimsRef operand, DType from, DType to);
ShapeOr fft_shape(DimsRef operand, stablehlo::FftType kind, DimsRef lengths);
ShapeOr reduce_shape(DimsRef operand, DimsRef dimensions);
ShapeOr dot_shape(DimsRef lhs, DimsRef rhs, stablehlo::DotDimensionNumbersAttr numbers);
ShapeOr gather_shape(DimsRef operand, DimsRef indices,
                     stablehlo::GatherDimensionNumbersAttr numbers, DimsRef slice_sizes);
// The slice_sizes of the gather that reads what this scatter writes.
ShapeOr scatter_window(DimsRef operand, DimsRef indices, DimsRef updates,
                       stablehlo::ScatterDimensionNumbersAttr numbers);
// How many places the window takes along each dimension.
ShapeOr window_counts(DimsRef operand, const Window& window);
// The window's sizes come from `rhs`.
ShapeOr convolution_shape(DimsRef lhs, DimsRef rhs, stablehlo::ConvDimensionNumbersAttr numbers,
                          Window window, int64_t feature_groups, int64_t batch_groups);

// A gather and a scatter with corresponding numbers are each other's transpose.
stablehlo::GatherDimensionNumbersAttr to_gather(stablehlo::ScatterDimensionNumbersAttr numbers);
stablehlo::ScatterDimensionNumbersAttr to_scatter(stablehlo::GatherDimensionNumbersAttr numbers);

// Of a tensor that is [batch..., rows, columns].
inline int64_t matrix_rows(mlir::Value x) { return shape_of(x).drop_back().back(); }

}  // namespace weft::ir
