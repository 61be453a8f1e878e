// Ops that slide a window: convolution, pooling and running totals.

#include <algorithm>

#include "weft/core/internal/reduction.h"

namespace weft {

using namespace detail;
using primitive::Dims;
using primitive::Window;

namespace {

int spatial_rank(const Tensor& x) {
  if (x.rank() < 3) fail("takes [batch, spatial..., channels], not ", type_string(x));
  return x.rank() - 2;
}

Dims per_axis(const char* what, Dims values, int count, int64_t least) {
  if (values.size() == 1) values = Dims(count, values[0]);
  if (values.size() != count) {
    fail("the ", what, " ", describe(values), " does not suit ", count, " spatial axes");
  }
  // Sums and products of these then stay far from overflow.
  constexpr int64_t kMost = int64_t{1} << 24;
  if (std::ranges::min(values) < least || std::ranges::max(values) > kMost) {
    fail("the ", what, " ", describe(values), " must be from ", least, " to ", kMost);
  }
  return values;
}

void check_fits(const Tensor& x, const Dims& sizes, const Window& window) {
  for (size_t i = 0; i < sizes.size(); ++i) {
    const int64_t padded = window.low[i] + x.shape()[i + 1] + window.high[i];
    if ((sizes[i] - 1) * window.dilations[i] + 1 > padded) {
      fail("the window ", describe(sizes), " is larger than the padded ", type_string(x));
    }
  }
}

Dims with_batch_and_channels(Dims spatial, int64_t value) {
  spatial.insert(spatial.begin(), value);
  spatial.push_back(value);
  return spatial;
}

Tensor pool(const Tensor& x, const Shape& shape, const PoolOptions& options, const Tensor& init,
            const char* op_name) {
  const int rank = spatial_rank(x);
  const Dims sizes = per_axis("window", shape, rank, 1);
  const Dims strides = options.stride.empty() ? sizes : per_axis("stride", options.stride, rank, 1);
  const Dims padding = per_axis("padding", options.padding, rank, 0);
  check_fits(x, sizes, {strides, padding, padding, Dims(rank, 1)});
  const Dims edges = with_batch_and_channels(padding, 0);
  return primitive::reduce_window(
      x, init, with_batch_and_channels(sizes, 1),
      {with_batch_and_channels(strides, 1), edges, edges, Dims(x.rank(), 1)}, combiner(op_name));
}

Dims kernel_sizes(const Tensor& input, const Tensor& weights, int64_t groups) {
  if (groups < 1) fail("needs at least one group, not ", groups);
  if (weights.rank() != input.rank() || input.dim(-1) % groups != 0 ||
      weights.dim(-2) != input.dim(-1) / groups || weights.dim(-1) % groups != 0) {
    fail("the kernel ", type_string(weights), " does not suit ", type_string(input), " in ", groups,
         " group(s): it must be [spatial..., channels / groups, output channels]");
  }
  return per_axis("kernel", {weights.shape().begin(), weights.shape().end() - 2},
                  spatial_rank(input), 1);
}

Tensor convolve(const Tensor& input, const Tensor& weights, const Window& window, int64_t groups) {
  const DType dtype = common_dtype({input, weights});
  if (dtype == boolean) fail("is not defined for bool");
  return primitive::convolution(cast(input, dtype), cast(weights, dtype), window, groups);
}

// A window as long as the axis, which is how JAX writes a running total.
Tensor running_total(const Tensor& x, int axis, bool reverse, const Tensor& init,
                     const char* op_name) {
  const int along = normalize_axis(axis, x.rank());
  if (x.size() == 0) return x;
  const Dims ones(x.rank(), 1), zeros(x.rank(), 0);
  Dims sizes = ones;
  Window window{ones, zeros, zeros, ones};
  sizes[along] = x.shape()[along];
  (reverse ? window.high : window.low)[along] = sizes[along] - 1;
  return primitive::reduce_window(x, init, sizes, window, combiner(op_name));
}

}  // namespace

Tensor conv(const Operand& x, const Operand& kernel, const ConvOptions& options) {
  const Attributes attributes(options.stride, options.padding, options.dilation, options.groups);
  return run_op("conv", {x, kernel}, attributes, [&](const Tensor& input, const Tensor& weights) {
    const int rank = spatial_rank(input);
    const Dims padding = per_axis("padding", options.padding, rank, 0);
    const Window window{per_axis("stride", options.stride, rank, 1), padding, padding,
                        per_axis("dilation", options.dilation, rank, 1)};
    check_fits(input, kernel_sizes(input, weights, options.groups), window);
    return convolve(input, weights, window, options.groups);
  });
}

Tensor conv_transpose(const Operand& x, const Operand& kernel,
                      const ConvTransposeOptions& options) {
  const Attributes attributes(options.stride, options.padding, options.output_padding,
                              options.dilation, options.groups);
  const auto body = [&](const Tensor& input, const Tensor& weights) {
    const int rank = spatial_rank(input);
    const Dims sizes = kernel_sizes(input, weights, options.groups);
    const Dims padding = per_axis("padding", options.padding, rank, 0);
    const Dims extra = per_axis("output padding", options.output_padding, rank, 0);
    Window window{.strides = Dims(rank, 1),
                  .dilations = per_axis("dilation", options.dilation, rank, 1),
                  .base_dilations = per_axis("stride", options.stride, rank, 1)};
    for (int i = 0; i < rank; ++i) {
      window.low.push_back((sizes[i] - 1) * window.dilations[i] - padding[i]);
      window.high.push_back(window.low[i] + extra[i]);
      const int64_t last = input.dim(i + 1) - 1;
      if (last < 0 || last * window.base_dilations[i] + window.high[i] < padding[i])
        fail("the padding ", describe(padding), " leaves nothing of ", type_string(input));
    }
    return convolve(input, primitive::reverse(weights, axis_range(0, rank)), window,
                    options.groups);
  };
  return run_op("conv_transpose", {x, kernel}, attributes, body);
}

Tensor max_pool(const Operand& x, const Shape& window, const PoolOptions& options) {
  return run_array_op("max_pool", x, {window, options.stride, options.padding},
                      [&](const Tensor& v) {
                        return pool(v, window, options, lowest(v.dtype()), "stablehlo.maximum");
                      });
}

Tensor avg_pool(const Operand& x, const Shape& window, const PoolOptions& options) {
  return run_array_op(
      "avg_pool", x, {window, options.stride, options.padding}, [&](const Tensor& v) {
        return accumulating(cast(v, float_dtype(v.dtype())), [&](const Tensor& wide) {
          double area = 1;
          for (const int64_t size : per_axis("window", window, spatial_rank(v), 1)) area *= size;
          return pool(wide, window, options, scalar(0, wide.dtype()), "stablehlo.add") / area;
        });
      });
}

Tensor cumsum(const Operand& x, Exact<int> axis, bool reverse) {
  return run_array_op("cumsum", x, {axis, reverse}, [&](const Tensor& v) {
    return accumulating(with_room_to_sum(v, v.dim(axis)), [&](const Tensor& wide) {
      return running_total(wide, axis, reverse, scalar(0, wide.dtype()), "stablehlo.add");
    });
  });
}

Tensor cumprod(const Operand& x, Exact<int> axis, bool reverse) {
  return run_array_op("cumprod", x, {axis, reverse}, [&](const Tensor& v) {
    return accumulating(v, [&](const Tensor& wide) {
      return running_total(wide, axis, reverse, scalar(1, wide.dtype()), "stablehlo.multiply");
    });
  });
}

Tensor cummax(const Operand& x, Exact<int> axis, bool reverse) {
  return run_array_op("cummax", x, {axis, reverse}, [&](const Tensor& v) {
    return running_total(v, axis, reverse, lowest(v.dtype()), "stablehlo.maximum");
  });
}

Tensor cummin(const Operand& x, Exact<int> axis, bool reverse) {
  return run_array_op("cummin", x, {axis, reverse}, [&](const Tensor& v) {
    return running_total(v, axis, reverse, highest(v.dtype()), "stablehlo.minimum");
  });
}

}  // namespace weft
