#include "weft/ir/shapes.h"

#include <algorithm>

#include "absl/strings/str_join.h"

#include "weft/runtime/base/status.h"

namespace weft::ir {
namespace {

// Attributes come from files, so arithmetic on them must not overflow before it is checked.
using Wide = __int128;

absl::Status validate_lengths(size_t rank, std::initializer_list<DimsRef> lists) {
  for (DimsRef list : lists) {
    if (list.size() != rank) return invalid(to_string(list), " should have ", rank, " entries");
    for (int64_t value : list) {
      if (value > kMaxElements || value < -kMaxElements) return invalid(value, " is too large");
    }
  }
  return absl::OkStatus();
}

absl::Status validate_sorted_dims(DimsRef dims, int64_t rank) {
  if (!llvm::is_sorted(dims)) return invalid("dimensions ", to_string(dims), " must be in order");
  return validate_dims(dims, rank);
}

ShapeOr validated(Dims shape) {
  WEFT_RETURN_IF_ERROR(validate_shape(shape));
  return shape;
}

Wide dilated(int64_t size, int64_t dilation) {
  return size == 0 ? 0 : Wide{size - 1} * dilation + 1;
}

Dims or_empty(std::optional<DimsRef> dims) { return Dims(dims.value_or(DimsRef())); }

Window padded(Window window, mlir::DenseIntElementsAttr padding) {
  if (padding) {
    for (auto [i, edge] : llvm::enumerate(padding.getValues<int64_t>())) {
      (i % 2 == 0 ? window.low : window.high).push_back(edge);
    }
  }
  return window.with_defaults();
}

}  // namespace

Dims dim_range(int64_t begin, int64_t end) {
  Dims dims;
  for (int64_t dim = begin; dim < end; ++dim) dims.push_back(dim);
  return dims;
}

Dims other_dims(int64_t rank, DimsRef taken, DimsRef also_taken) {
  Dims dims = dim_range(0, rank);
  llvm::erase_if(dims, [&](int64_t dim) {
    return llvm::is_contained(taken, dim) || llvm::is_contained(also_taken, dim);
  });
  return dims;
}

Dims pick(DimsRef values, DimsRef dims) {
  Dims picked;
  for (int64_t dim : dims) picked.push_back(values[dim]);
  return picked;
}

Dims join(DimsRef a, DimsRef b, DimsRef c) {
  Dims joined(a);
  llvm::append_range(joined, b);
  llvm::append_range(joined, c);
  return joined;
}

Dims invert_permutation(DimsRef permutation) {
  Dims inverse(permutation.size());
  for (auto [i, dim] : llvm::enumerate(permutation)) inverse[dim] = i;
  return inverse;
}

int64_t product(DimsRef values) { return mlir::ShapedType::getNumElements(values); }

std::string to_string(DimsRef dims) { return "[" + absl::StrJoin(dims, ", ") + "]"; }

absl::Status validate_dims(DimsRef dims, int64_t rank) {
  for (auto [i, dim] : llvm::enumerate(dims)) {
    if (dim < 0 || dim >= rank) return invalid("there is no dimension ", dim, " at rank ", rank);
    if (llvm::is_contained(dims.take_front(i), dim)) {
      return invalid("dimension ", dim, " is named twice");
    }
  }
  return absl::OkStatus();
}

Window Window::with_defaults() const {
  const auto fill = [&](const Dims& field, int64_t value) {
    return field.empty() ? Dims(sizes.size(), value) : field;
  };
  return {sizes,         fill(strides, 1),        fill(low, 0),
          fill(high, 0), fill(base_dilations, 1), fill(dilations, 1)};
}

mlir::DenseIntElementsAttr Window::padding(mlir::MLIRContext* context) const {
  Dims edges;
  for (auto [before, after] : llvm::zip(low, high)) edges.append({before, after});
  const int64_t rank = edges.size() / 2;
  return mlir::DenseIntElementsAttr::get(tensor_type(context, i64, {rank, 2}), DimsRef(edges));
}

Window window_of(stablehlo::ReduceWindowOp op) {
  return padded({.sizes = Dims(op.getWindowDimensions()),
                 .strides = or_empty(op.getWindowStrides()),
                 .base_dilations = or_empty(op.getBaseDilations()),
                 .dilations = or_empty(op.getWindowDilations())},
                op.getPaddingAttr());
}

Window window_of(stablehlo::SelectAndScatterOp op) {
  return padded(
      {.sizes = or_empty(op.getWindowDimensions()), .strides = or_empty(op.getWindowStrides())},
      op.getPaddingAttr());
}

Window window_of(stablehlo::ConvolutionOp op) {
  const DimsRef spatial = op.getDimensionNumbers().getKernelSpatialDimensions();
  return padded({.sizes = pick(shape_of(op.getRhs()), spatial),
                 .strides = or_empty(op.getWindowStrides()),
                 .base_dilations = or_empty(op.getLhsDilation()),
                 .dilations = or_empty(op.getRhsDilation())},
                op.getPaddingAttr());
}

Window window_of(WindowsOp op) {
  return padded({.sizes = Dims(op.getWindowDimensions()),
                 .strides = Dims(op.getWindowStrides()),
                 .dilations = Dims(op.getWindowDilations())},
                nullptr);
}

DType accumulator_of(DType lhs, DType rhs, DType result) {
  if (!is_inexact(result)) return result;
  const DType widest = promote(promote(lhs, rhs), promote(result, f32));
  return is_inexact(lhs) || is_inexact(rhs) ? widest : promote(result, f32);
}

ShapeOr transpose_shape(DimsRef operand, DimsRef permutation) {
  WEFT_RETURN_IF_ERROR(validate_lengths(operand.size(), {permutation}));
  WEFT_RETURN_IF_ERROR(validate_dims(permutation, operand.size()));
  return pick(operand, permutation);
}

ShapeOr slice_shape(DimsRef operand, DimsRef starts, DimsRef limits, DimsRef strides) {
  WEFT_RETURN_IF_ERROR(validate_lengths(operand.size(), {starts, limits, strides}));
  Dims shape;
  for (auto [size, start, limit, stride] : llvm::zip(operand, starts, limits, strides)) {
    if (start < 0 || start > limit || limit > size || stride < 1) {
      return invalid(start, ":", limit, ":", stride, " is not a slice of ", size, " elements");
    }
    shape.push_back((limit - start + stride - 1) / stride);
  }
  return shape;
}

ShapeOr pad_shape(DimsRef operand, DimsRef low, DimsRef high, DimsRef interior) {
  WEFT_RETURN_IF_ERROR(validate_lengths(operand.size(), {low, high, interior}));
  Dims shape;
  for (auto [size, before, after, between] : llvm::zip(operand, low, high, interior)) {
    if (between < 0) return invalid("interior padding may not be negative");
    const Wide total = before + dilated(size, between + 1) + after;
    if (total < 0) return invalid("negative padding removes more elements than there are");
    shape.push_back(std::min<Wide>(total, kMaxElements + 1));
  }
  return validated(shape);
}

ShapeOr concatenate_shape(mlir::ValueRange inputs, int64_t dimension) {
  if (inputs.empty()) return invalid("there is nothing to concatenate");
  Dims shape(shape_of(inputs[0]));
  WEFT_RETURN_IF_ERROR(validate_dims(dimension, shape.size()));
  const Dims others = other_dims(shape.size(), dimension);
  for (mlir::Value input : inputs.drop_front()) {
    const DimsRef next = shape_of(input);
    if (next.size() != shape.size() || pick(next, others) != pick(shape, others)) {
      return invalid(to_string(shape_of(inputs[0])), " and ", to_string(next),
                     " may differ only in dimension ", dimension);
    }
    shape[dimension] = std::min(shape[dimension] + next[dimension], kMaxElements + 1);
  }
  return validated(shape);
}

ShapeOr bitcast_shape(DimsRef operand, DType from, DType to) {
  if ((from == boolean) != (to == boolean)) return invalid("a bool has no bits to reinterpret");
  if ((is_complex(from) || is_complex(to)) && from != to)
    return invalid("a complex number keeps its type");
  if (bits_of(from) == bits_of(to)) return Dims(operand);
  if (bits_of(from) > bits_of(to)) return validated(join(operand, bits_of(from) / bits_of(to)));
  if (const int64_t ratio = bits_of(to) / bits_of(from);
      operand.empty() || operand.back() != ratio) {
    return invalid("the last dimension of ", to_string(operand), " must be ", ratio);
  }
  return Dims(operand.drop_back());
}

ShapeOr fft_shape(DimsRef operand, stablehlo::FftType kind, DimsRef lengths) {
  using enum stablehlo::FftType;
  if (lengths.empty() || lengths.size() > std::min<size_t>(operand.size(), 3)) {
    return invalid("it takes one to three of the dimensions of ", to_string(operand));
  }
  WEFT_ASSIGN_OR_RETURN(const Dims signal,
                        validated(join(operand.drop_back(lengths.size()), lengths)));
  Dims spectrum = signal;
  if ((kind == RFFT || kind == IRFFT) && signal.back() > 0) spectrum.back() = signal.back() / 2 + 1;
  if (operand != DimsRef(kind == IRFFT ? spectrum : signal)) {
    return invalid("the lengths ", to_string(lengths), " do not suit ", to_string(operand));
  }
  return kind == IRFFT ? signal : spectrum;
}

ShapeOr reduce_shape(DimsRef operand, DimsRef dimensions) {
  WEFT_RETURN_IF_ERROR(validate_dims(dimensions, operand.size()));
  return validated(pick(operand, other_dims(operand.size(), dimensions)));
}

ShapeOr dot_shape(DimsRef lhs, DimsRef rhs, stablehlo::DotDimensionNumbersAttr numbers) {
  const DimsRef batch = numbers.getLhsBatchingDimensions();
  const Dims lhs_paired = join(batch, numbers.getLhsContractingDimensions());
  const Dims rhs_paired =
      join(numbers.getRhsBatchingDimensions(), numbers.getRhsContractingDimensions());
  WEFT_RETURN_IF_ERROR(validate_dims(lhs_paired, lhs.size()));
  WEFT_RETURN_IF_ERROR(validate_dims(rhs_paired, rhs.size()));
  if (batch.size() != numbers.getRhsBatchingDimensions().size() ||
      pick(lhs, lhs_paired) != pick(rhs, rhs_paired)) {
    return invalid("dimensions ", to_string(lhs_paired), " of ", to_string(lhs),
                   " do not match dimensions ", to_string(rhs_paired), " of ", to_string(rhs));
  }
  return validated(join(pick(lhs, batch), pick(lhs, other_dims(lhs.size(), lhs_paired)),
                        pick(rhs, other_dims(rhs.size(), rhs_paired))));
}

ShapeOr gather_shape(DimsRef operand, DimsRef indices,
                     stablehlo::GatherDimensionNumbersAttr numbers, DimsRef slice_sizes) {
  const int64_t rank = operand.size(), index_rank = indices.size();
  const int64_t vector_dim = numbers.getIndexVectorDim();
  const DimsRef batching = numbers.getOperandBatchingDims();
  const DimsRef index_batching = numbers.getStartIndicesBatchingDims();
  const Dims dropped = join(numbers.getCollapsedSliceDims(), batching);
  WEFT_RETURN_IF_ERROR(validate_dims(join(index_batching, vector_dim), index_rank + 1));
  WEFT_RETURN_IF_ERROR(validate_dims(index_batching, index_rank));
  WEFT_RETURN_IF_ERROR(validate_dims(dropped, rank));
  WEFT_RETURN_IF_ERROR(validate_dims(join(numbers.getStartIndexMap(), batching), rank));
  WEFT_RETURN_IF_ERROR(validate_lengths(vector_dim < index_rank ? indices[vector_dim] : 1,
                                        {numbers.getStartIndexMap()}));
  if (pick(operand, batching) != pick(indices, index_batching)) {
    return invalid("the batching dimensions of ", to_string(operand), " and of the indices ",
                   to_string(indices), " differ");
  }
  WEFT_RETURN_IF_ERROR(validate_lengths(rank, {slice_sizes}));
  for (auto [dim, size] : llvm::enumerate(slice_sizes)) {
    if (size < 0 || size > operand[dim] || (size > 1 && llvm::is_contained(dropped, dim))) {
      return invalid("slices of ", to_string(operand), " cannot have sizes ",
                     to_string(slice_sizes), " and drop dimensions ", to_string(dropped));
    }
  }
  Dims shape = pick(indices, other_dims(index_rank, vector_dim));
  const Dims offsets = pick(slice_sizes, other_dims(rank, dropped));
  WEFT_RETURN_IF_ERROR(validate_lengths(offsets.size(), {numbers.getOffsetDims()}));
  WEFT_RETURN_IF_ERROR(
      validate_sorted_dims(numbers.getOffsetDims(), shape.size() + offsets.size()));
  for (auto [dim, size] : llvm::zip(numbers.getOffsetDims(), offsets)) {
    shape.insert(shape.begin() + dim, size);
  }
  return validated(shape);
}

ShapeOr scatter_window(DimsRef operand, DimsRef indices, DimsRef updates,
                       stablehlo::ScatterDimensionNumbersAttr numbers) {
  const Dims kept =
      other_dims(operand.size(), numbers.getInsertedWindowDims(), numbers.getInputBatchingDims());
  WEFT_RETURN_IF_ERROR(validate_lengths(kept.size(), {numbers.getUpdateWindowDims()}));
  WEFT_RETURN_IF_ERROR(validate_dims(numbers.getUpdateWindowDims(), updates.size()));
  Dims sizes;
  for (int64_t size : operand) sizes.push_back(std::min<int64_t>(size, 1));
  for (auto [dim, from] : llvm::zip(kept, numbers.getUpdateWindowDims()))
    sizes[dim] = updates[from];
  WEFT_ASSIGN_OR_RETURN(const Dims wanted,
                        gather_shape(operand, indices, to_gather(numbers), sizes));
  if (wanted != updates) {
    return invalid("the updates are ", to_string(updates), ", but the indices call for ",
                   to_string(wanted));
  }
  return sizes;
}

ShapeOr window_counts(DimsRef operand, const Window& window) {
  const auto [sizes, strides, low, high, base_dilations, dilations] = window.with_defaults();
  WEFT_RETURN_IF_ERROR(
      validate_lengths(operand.size(), {sizes, strides, low, high, base_dilations, dilations}));
  Dims counts;
  for (size_t i = 0; i < operand.size(); ++i) {
    if (sizes[i] < 0 || std::min({strides[i], base_dilations[i], dilations[i]}) < 1) {
      return invalid("a window's sizes, strides and dilations must be positive");
    }
    const Wide base = low[i] + dilated(operand[i], base_dilations[i]) + high[i];
    const Wide extent = dilated(sizes[i], dilations[i]);
    if (std::max(base, extent) > kMaxElements) return invalid("the window is too large");
    counts.push_back(base <= 0 || extent > base ? 0 : (base - extent) / strides[i] + 1);
  }
  return validated(counts);
}

ShapeOr convolution_shape(DimsRef lhs, DimsRef rhs, stablehlo::ConvDimensionNumbersAttr numbers,
                          Window window, int64_t feature_groups, int64_t batch_groups) {
  const Dims input_order =
      join({numbers.getInputBatchDimension(), numbers.getInputFeatureDimension()},
           numbers.getInputSpatialDimensions());
  const Dims kernel_order =
      join({numbers.getKernelOutputFeatureDimension(), numbers.getKernelInputFeatureDimension()},
           numbers.getKernelSpatialDimensions());
  const Dims output_order =
      join({numbers.getOutputBatchDimension(), numbers.getOutputFeatureDimension()},
           numbers.getOutputSpatialDimensions());
  WEFT_ASSIGN_OR_RETURN(const Dims input, transpose_shape(lhs, input_order));
  WEFT_ASSIGN_OR_RETURN(const Dims kernel, transpose_shape(rhs, kernel_order));
  WEFT_RETURN_IF_ERROR(transpose_shape(lhs, output_order).status());
  if (std::min(feature_groups, batch_groups) != 1) {
    return invalid("the group counts must be positive, and one of them 1");
  }
  if (input[0] % batch_groups != 0 || input[1] != Wide{kernel[1]} * feature_groups ||
      kernel[0] % (feature_groups * batch_groups) != 0) {
    return invalid("the input ", to_string(lhs), " and the kernel ", to_string(rhs),
                   " do not make ", feature_groups, " feature and ", batch_groups, " batch groups");
  }
  window.sizes.assign(kernel.begin() + 2, kernel.end());
  WEFT_ASSIGN_OR_RETURN(const Dims counts, window_counts(DimsRef(input).drop_front(2), window));
  return validated(
      pick(join({input[0] / batch_groups, kernel[0]}, counts), invert_permutation(output_order)));
}

stablehlo::GatherDimensionNumbersAttr to_gather(stablehlo::ScatterDimensionNumbersAttr numbers) {
  return stablehlo::GatherDimensionNumbersAttr::get(
      numbers.getContext(), numbers.getUpdateWindowDims(), numbers.getInsertedWindowDims(),
      numbers.getInputBatchingDims(), numbers.getScatterIndicesBatchingDims(),
      numbers.getScatterDimsToOperandDims(), numbers.getIndexVectorDim());
}

stablehlo::ScatterDimensionNumbersAttr to_scatter(stablehlo::GatherDimensionNumbersAttr numbers) {
  return stablehlo::ScatterDimensionNumbersAttr::get(
      numbers.getContext(), numbers.getOffsetDims(), numbers.getCollapsedSliceDims(),
      numbers.getOperandBatchingDims(), numbers.getStartIndicesBatchingDims(),
      numbers.getStartIndexMap(), numbers.getIndexVectorDim());
}

}  // namespace weft::ir
