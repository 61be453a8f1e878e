// The graph IR's ops on tensors, with StableHLO's meaning. They add to the current trace, and
// neither promote nor broadcast; the ops above them have checked the user's arguments.

#pragma once

#include "weft/core/internal/op.h"

namespace weft::primitive {

using detail::TensorFunction;
using detail::Tensors;
using Dims = std::vector<int64_t>;

enum class Comparison { kEqual, kNotEqual, kLess, kLessEqual, kGreater, kGreaterEqual };

Tensor constant(detail::Number value, DType dtype);
Tensor iota(DType dtype, const Shape& shape, int64_t axis);
// An op without attributes, such as "stablehlo.add". By default it has its last operand's dtype.
Tensor elementwise(const char* op_name, const Tensors& operands, std::optional<DType> dtype = {});
Tensor compare(Comparison comparison, const Tensor& x, const Tensor& y);

Tensor broadcast_in_dim(const Tensor& x, const Shape& shape, const Dims& dims);
Tensor reshape(const Tensor& x, const Shape& shape);
Tensor transpose(const Tensor& x, const Dims& permutation);
Tensor reverse(const Tensor& x, const Dims& axes);
Tensor slice(const Tensor& x, const Dims& starts, const Dims& limits, const Dims& strides);
Tensor pad(const Tensor& x, const Tensor& value, const Dims& low, const Dims& high);
Tensor concatenate(const Tensors& parts, int64_t axis);
Tensor dynamic_slice(const Tensor& x, const Tensors& starts, const Shape& sizes);
Tensor dynamic_update_slice(const Tensor& x, const Tensor& update, const Tensors& starts);

struct DotDims {
  Dims lhs_batch, rhs_batch, lhs_contracting, rhs_contracting;
};
Tensor dot_general(const Tensor& lhs, const Tensor& rhs, const DotDims& dims);

// Indexing of one axis. The last axis of `indices` has size 1. With `along`, its other axes match
// those of x; without, each index picks a whole slice.
struct Indexing {
  int64_t axis;
  bool along = false;
};
Tensor gather(const Tensor& x, const Tensor& indices, Indexing indexing);
// `combine` maps {old, update} to {new}.
Tensor scatter(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis,
               TensorFunction combine);

// Indexing of several axes. Each row of `starts` places a block of `sizes`, and the blocks follow
// the other axes of `starts` in the result, or in `updates`.
Tensor gather_blocks(const Tensor& x, const Tensor& starts, const Dims& axes, const Shape& sizes);
Tensor scatter_blocks(const Tensor& x, const Tensor& starts, const Dims& axes,
                      const Tensor& updates, TensorFunction combine);

// `combine` maps the accumulators, followed by the elements, to the accumulators.
Tensors reduce(const Tensors& operands, const Tensors& inits, const Dims& axes,
               TensorFunction combine);
// `is_before` gets two elements of each operand in turn. The sort is stable.
Tensors sort(const Tensors& operands, int64_t axis, TensorFunction is_before);
Tensors top_k(const Tensor& x, int64_t k);

struct Window {
  Dims strides, low, high, dilations, base_dilations = {};
};
Tensor reduce_window(const Tensor& x, const Tensor& init, const Shape& sizes, const Window& window,
                     TensorFunction combine);
// In the layouts of weft::conv. The window covers the spatial axes alone.
Tensor convolution(const Tensor& x, const Tensor& kernel, const Window& window, int64_t groups);

// If x is a weak integer, makes the call fail unless its value fits in `dtype`.
void check_fits(const Tensor& x, DType dtype);

// Starts a new value, by which derivatives can be taken.
Tensor watch(const Tensor& x);
// `outputs`, whose derivative by the watched `inputs` is given by `pullback`.
Tensors custom_vjp(const Tensors& outputs, const Tensors& inputs, TensorFunction pullback);

}  // namespace weft::primitive
