#include "weft/core/internal/primitives.h"

#include "weft/core/internal/trace.h"
#include "weft/ir/weft/transform_ops.h"

namespace weft::primitive {
namespace {

using detail::Trace;
using mlir::Value;
using mlir::ValueRange;

ir::Builder& builder() { return Trace::current().builder(); }
Value value(const Tensor& tensor) { return Trace::current().value_of(tensor); }
ir::Values values(const Tensors& tensors) { return Trace::current().values_of(tensors); }
Tensor wrap(Value result) { return Trace::current().wrap(result); }
Tensors wrap(const ir::Values& results) { return Trace::current().wrap(ValueRange(results)); }

auto body(TensorFunction function) {
  return
      [function](ValueRange arguments) { return Trace::current().in_region(arguments, function); };
}

ir::Window to_ir(const Window& window, ir::DimsRef sizes = {}) {
  return {.sizes = ir::Dims(sizes),
          .strides = ir::Dims(ir::DimsRef(window.strides)),
          .low = ir::Dims(ir::DimsRef(window.low)),
          .high = ir::Dims(ir::DimsRef(window.high)),
          .base_dilations = ir::Dims(ir::DimsRef(window.base_dilations)),
          .dilations = ir::Dims(ir::DimsRef(window.dilations))};
}

stablehlo::GatherDimensionNumbersAttr gather_numbers(int64_t rank, int64_t indices_rank,
                                                     Indexing indexing) {
  const int64_t axis = indexing.axis, batch_rank = indices_rank - 1;
  ir::Dims offsets, batching;
  if (indexing.along) {
    batching = ir::other_dims(rank, axis);
  } else {
    offsets = ir::other_dims(rank - 1 + batch_rank, ir::dim_range(axis, axis + batch_rank));
  }
  return stablehlo::GatherDimensionNumbersAttr::get(builder().getContext(), offsets, axis, batching,
                                                    batching, axis, batch_rank);
}

stablehlo::GatherDimensionNumbersAttr block_numbers(const Tensor& x, const Tensor& starts,
                                                    const Dims& axes) {
  const int64_t batch_rank = starts.rank() - 1;
  return stablehlo::GatherDimensionNumbersAttr::get(
      builder().getContext(), ir::dim_range(batch_rank, batch_rank + x.rank()), {}, {}, {}, axes,
      batch_rank);
}

}  // namespace

Tensor constant(detail::Number number, DType dtype) {
  ir::Number exact = number.real;
  if (number.dtype == i64) exact = number.integer;
  if (number.dtype == u64) exact = static_cast<uint64_t>(number.integer);
  return wrap(builder().scalar(dtype, exact));
}

Tensor iota(DType dtype, const Shape& shape, int64_t axis) {
  return wrap(builder().iota(dtype, shape, axis));
}

Tensor elementwise(const char* op_name, const Tensors& operands, std::optional<DType> dtype) {
  const ir::Values inputs = values(operands);
  ir::Builder& b = builder();
  const mlir::Type type = b.type(dtype.value_or(operands.back().dtype()), operands.back().shape());
  return wrap(
      b.OpBuilder::create(b.getLoc(), b.getStringAttr(op_name), inputs, type)->getResult(0));
}

Tensor compare(Comparison comparison, const Tensor& x, const Tensor& y) {
  using enum stablehlo::ComparisonDirection;
  constexpr std::array kDirections = {EQ, NE, LT, LE, GT, GE};
  return wrap(builder().compare(kDirections[static_cast<int>(comparison)], value(x), value(y)));
}

Tensor broadcast_in_dim(const Tensor& x, const Shape& shape, const Dims& dims) {
  return wrap(builder().broadcast_in_dim(value(x), shape, dims));
}

Tensor reshape(const Tensor& x, const Shape& shape) {
  return wrap(builder().reshape(value(x), shape));
}

Tensor transpose(const Tensor& x, const Dims& permutation) {
  return wrap(builder().transpose(value(x), permutation));
}

Tensor reverse(const Tensor& x, const Dims& axes) {
  return wrap(builder().reverse(value(x), axes));
}

Tensor slice(const Tensor& x, const Dims& starts, const Dims& limits, const Dims& strides) {
  return wrap(builder().slice(value(x), starts, limits, strides));
}

Tensor pad(const Tensor& x, const Tensor& padding, const Dims& low, const Dims& high) {
  detail::fail_if_error(ir::pad_shape(x.shape(), low, high, Dims(x.rank(), 0)).status());
  return wrap(builder().pad(value(x), value(padding), low, high));
}

Tensor concatenate(const Tensors& parts, int64_t axis) {
  const ir::Values inputs = values(parts);
  detail::fail_if_error(ir::concatenate_shape(inputs, axis).status());
  return wrap(builder().concatenate(inputs, axis));
}

Tensor dynamic_slice(const Tensor& x, const Tensors& starts, const Shape& sizes) {
  return wrap(builder().dynamic_slice(value(x), values(starts), sizes));
}

Tensor dynamic_update_slice(const Tensor& x, const Tensor& update, const Tensors& starts) {
  return wrap(builder().dynamic_update_slice(value(x), value(update), values(starts)));
}

Tensor dot_general(const Tensor& lhs, const Tensor& rhs, const DotDims& dims) {
  const auto numbers = stablehlo::DotDimensionNumbersAttr::get(
      builder().getContext(), dims.lhs_batch, dims.rhs_batch, dims.lhs_contracting,
      dims.rhs_contracting);
  detail::fail_if_error(ir::dot_shape(lhs.shape(), rhs.shape(), numbers).status());
  return wrap(builder().dot_general(value(lhs), value(rhs), numbers));
}

Tensor gather(const Tensor& x, const Tensor& indices, Indexing indexing) {
  Shape sizes = indexing.along ? Shape(x.rank(), 1) : x.shape();
  sizes[indexing.axis] = 1;
  return wrap(builder().gather(value(x), value(indices),
                               gather_numbers(x.rank(), indices.rank(), indexing), sizes));
}

Tensor scatter(const Tensor& x, const Tensor& indices, const Tensor& updates, int64_t axis,
               TensorFunction combine) {
  const auto numbers = ir::to_scatter(gather_numbers(x.rank(), indices.rank(), {axis}));
  return wrap(
      builder().scatter(values({x}), value(indices), values({updates}), numbers, body(combine))[0]);
}

Tensor gather_blocks(const Tensor& x, const Tensor& starts, const Dims& axes, const Shape& sizes) {
  return wrap(builder().gather(value(x), value(starts), block_numbers(x, starts, axes), sizes));
}

Tensor scatter_blocks(const Tensor& x, const Tensor& starts, const Dims& axes,
                      const Tensor& updates, TensorFunction combine) {
  const auto numbers = ir::to_scatter(block_numbers(x, starts, axes));
  return wrap(
      builder().scatter(values({x}), value(starts), values({updates}), numbers, body(combine))[0]);
}

Tensors reduce(const Tensors& operands, const Tensors& inits, const Dims& axes,
               TensorFunction combine) {
  return wrap(builder().reduce(values(operands), values(inits), axes, body(combine)));
}

Tensors sort(const Tensors& operands, int64_t axis, TensorFunction is_before) {
  return wrap(builder().sort(values(operands), axis, body(is_before)));
}

Tensors top_k(const Tensor& x, int64_t k) { return wrap(builder().top_k(value(x), k)); }

Tensor reduce_window(const Tensor& x, const Tensor& init, const Shape& sizes, const Window& window,
                     TensorFunction combine) {
  return wrap(
      builder().reduce_window(values({x}), values({init}), to_ir(window, sizes), body(combine))[0]);
}

Tensor convolution(const Tensor& x, const Tensor& kernel, const Window& window, int64_t groups) {
  const int64_t last = x.rank() - 1;
  const ir::Dims spatial = ir::dim_range(1, last);
  const auto numbers =
      stablehlo::ConvDimensionNumbersAttr::get(builder().getContext(), 0, last, spatial, last - 1,
                                               last, ir::dim_range(0, last - 1), 0, last, spatial);
  return wrap(builder().convolution(value(x), value(kernel), numbers, to_ir(window), groups));
}

Tensor watch(const Tensor& x) {
  return Trace::current().wrap(builder().unary<ir::WatchOp>(value(x)), x.is_weak());
}

Tensors custom_vjp(const Tensors& outputs, const Tensors& inputs, TensorFunction pullback) {
  const auto types = Trace::current().types_of(outputs);
  const auto region = Trace::current().trace_region(types, pullback);
  auto op = ir::CustomVjpOp::create(builder(), types, values(outputs), values(inputs));
  op.getPullback().takeBody(*region);
  return wrap(ir::Values(op.getResults()));
}

}  // namespace weft::primitive
