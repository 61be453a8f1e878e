#include "weft/core/internal/reduction.h"

#include <algorithm>
#include <cmath>

#include "weft/ir/builder.h"

namespace weft {

using namespace detail;
using primitive::Dims;

Tensor detail::lowest(DType dtype) {
  if (is_inexact(dtype))
    return primitive::constant(
        Number(static_cast<double>(ir::identity_of(ir::Combiner::kMax, dtype))), dtype);
  const int64_t value =
      is_signed_integer(dtype) ? int64_t{-1} << (describe_dtype(dtype).bits - 1) : 0;
  return primitive::constant(Number(value), dtype);
}

Tensor detail::highest(DType dtype) {
  if (is_inexact(dtype))
    return primitive::constant(
        Number(static_cast<double>(ir::identity_of(ir::Combiner::kMin, dtype))), dtype);
  const int64_t bits =
      dtype == boolean ? 1 : describe_dtype(dtype).bits - (is_signed_integer(dtype) ? 1 : 0);
  return primitive::constant(Number(~uint64_t{0} >> (64 - bits)), dtype);
}

Tensor detail::accumulating(const Tensor& x, absl::FunctionRef<Tensor(const Tensor&)> body) {
  const DType dtype = x.dtype();
  if (size_of(dtype) >= 4) return body(x);
  if (is_float(dtype)) return cast(body(cast(x, f32)), dtype);
  return body(cast(x, is_unsigned_integer(dtype) ? u32 : i32));
}

Tensor detail::with_room_to_sum(const Tensor& x, int64_t count) {
  const DType dtype = x.dtype();
  if (is_float(dtype) || size_of(dtype) >= 4) return x;
  const bool is_unsigned = is_unsigned_integer(dtype);
  const int64_t values = int64_t{1} << describe_dtype(dtype).bits;
  const int64_t magnitude = dtype == boolean ? 1 : is_unsigned ? values - 1 : values / 2;
  const int64_t room = is_unsigned ? UINT32_MAX : INT32_MAX;
  return count <= room / magnitude ? x : cast(x, is_unsigned ? u64 : i64);
}

namespace {

Tensor to_float(const Tensor& x) { return cast(x, float_dtype(x.dtype())); }

Tensor fold(const Tensor& x, const Tensor& init, const Dims& axes, const char* op_name) {
  return axes.empty() ? x : primitive::reduce({x}, {init}, axes, combiner(op_name))[0];
}

Tensor total(const Tensor& x, const Dims& axes) {
  return fold(x, primitive::constant(Number(0), x.dtype()), axes, "stablehlo.add");
}

Tensor largest(const Tensor& x, const Dims& axes) {
  return fold(x, lowest(x.dtype()), axes, "stablehlo.maximum");
}

int64_t reduced_count(const Tensor& x, const Dims& axes) {
  int64_t count = 1;
  for (const int64_t axis : axes) count *= x.shape()[axis];
  return count;
}

void require_elements(const Tensor& x, const Dims& axes) {
  if (reduced_count(x, axes) == 0) fail(type_string(x), " has no element to choose");
}

Dims sorted_axes(const Axes& axes, const Tensor& x) {
  Dims dims = normalize_axes(axes, x.rank());
  std::ranges::sort(dims);
  return dims;
}

// A reduction of x, back in x's shape.
Tensor spread(const Tensor& reduced, const Tensor& x, const Dims& axes) {
  return primitive::broadcast_in_dim(reduced, x.shape(), axis_range(0, x.rank(), axes));
}

// A reduction of x, with size 1 on the reduced axes.
Tensor keep_dims(const Tensor& reduced, const Tensor& x, const Dims& axes) {
  Shape shape = x.shape();
  for (const int64_t axis : axes) shape[axis] = 1;
  return primitive::broadcast_in_dim(reduced, shape, axis_range(0, x.rank(), axes));
}

Tensor reduction(const char* name, const Operand& x, const Axes& axes, bool keepdims,
                 absl::FunctionRef<Tensor(const Tensor&, const Dims&)> body, int variant = 0) {
  return run_array_op(name, x, {axes.list(), keepdims, variant}, [&](const Tensor& v) {
    const Dims dims = sorted_axes(axes, v);
    const Tensor reduced = body(v, dims);
    return keepdims ? keep_dims(reduced, v, dims) : reduced;
  });
}

Tensor variance(const Tensor& x, const Dims& axes, int ddof) {
  const int64_t count = reduced_count(x, axes);
  const Tensor centred = x - spread(total(x, axes) / count, x, axes);
  const Tensor squares =
      is_complex(x.dtype()) ? square(real(centred)) + square(imag(centred)) : square(centred);
  return total(squares, axes) / std::max<int64_t>(count - ddof, 0);
}

Tensor arg_extreme(const char* name, const Operand& x, std::optional<int> axis, bool keepdims,
                   bool is_max) {
  // NaN beats every number, and the lower index wins a tie.
  auto choose = [&](const Tensors& v) {
    const Tensor &a = v[0], &a_index = v[1], &b = v[2], &b_index = v[3];
    const Tensor a_wins = (is_max ? a > b : a < b) | (isnan(a) & ~isnan(b));
    const Tensor tie = (a == b) | (isnan(a) & isnan(b));
    const Tensor take_a = a_wins | (tie & (a_index < b_index));
    return Tensors{where(take_a, a, b), where(take_a, a_index, b_index)};
  };
  auto body = [&](const Tensor& given, const Dims& dims) {
    require_elements(given, dims);
    if (!fits(Number(reduced_count(given, dims)), i32)) fail("the indices do not fit in i32");
    const Tensor values = axis ? given : reshape(given, {-1});
    const int64_t along = axis ? dims[0] : 0;
    const Tensor worst = is_max ? lowest(values.dtype()) : highest(values.dtype());
    return primitive::reduce({values, primitive::iota(i32, values.shape(), along)},
                             {worst, primitive::constant(Number(0), i32)}, {along}, choose)[1];
  };
  return reduction(name, x, axis ? Axes(*axis) : Axes(), keepdims, body);
}

// x less its maximum. The shift cancels out of every result, so it needs no derivative.
Tensor shifted(const Tensor& x, const Dims& axes) {
  return x - spread(largest(stop_gradient(x), axes), x, axes);
}

}  // namespace

Tensor sum(const Operand& x, const Axes& axes, bool keepdims) {
  return reduction("sum", x, axes, keepdims, [](const Tensor& v, const Dims& dims) {
    return accumulating(with_room_to_sum(v, reduced_count(v, dims)),
                        [&](const Tensor& wide) { return total(wide, dims); });
  });
}

Tensor prod(const Operand& x, const Axes& axes, bool keepdims) {
  return reduction("prod", x, axes, keepdims, [](const Tensor& v, const Dims& dims) {
    return accumulating(v, [&](const Tensor& wide) {
      return fold(wide, primitive::constant(Number(1), wide.dtype()), dims, "stablehlo.multiply");
    });
  });
}

Tensor max(const Operand& x, const Axes& axes, bool keepdims) {
  return reduction("max", x, axes, keepdims, [](const Tensor& v, const Dims& dims) {
    require_elements(v, dims);
    return largest(v, dims);
  });
}

Tensor min(const Operand& x, const Axes& axes, bool keepdims) {
  return reduction("min", x, axes, keepdims, [](const Tensor& v, const Dims& dims) {
    require_elements(v, dims);
    return fold(v, highest(v.dtype()), dims, "stablehlo.minimum");
  });
}

Tensor all(const Operand& x, const Axes& axes, bool keepdims) {
  return reduction("all", x, axes, keepdims, [](const Tensor& v, const Dims& dims) {
    return fold(cast(v, boolean), highest(boolean), dims, "stablehlo.and");
  });
}

Tensor any(const Operand& x, const Axes& axes, bool keepdims) {
  return reduction("any", x, axes, keepdims, [](const Tensor& v, const Dims& dims) {
    return fold(cast(v, boolean), lowest(boolean), dims, "stablehlo.or");
  });
}

Tensor mean(const Operand& x, const Axes& axes, bool keepdims) {
  return reduction("mean", x, axes, keepdims, [](const Tensor& v, const Dims& dims) {
    return accumulating(to_float(v), [&](const Tensor& wide) {
      return total(wide, dims) / reduced_count(wide, dims);
    });
  });
}

Tensor var(const Operand& x, const Axes& axes, bool keepdims, Exact<int> ddof) {
  auto body = [&](const Tensor& v, const Dims& dims) {
    return accumulating(to_float(v),
                        [&](const Tensor& wide) { return variance(wide, dims, ddof); });
  };
  return reduction("var", x, axes, keepdims, body, ddof);
}

Tensor stddev(const Operand& x, const Axes& axes, bool keepdims, Exact<int> ddof) {
  auto body = [&](const Tensor& v, const Dims& dims) {
    return accumulating(to_float(v),
                        [&](const Tensor& wide) { return sqrt(variance(wide, dims, ddof)); });
  };
  return reduction("stddev", x, axes, keepdims, body, ddof);
}

Tensor logsumexp(const Operand& x, const Axes& axes, bool keepdims) {
  return reduction("logsumexp", x, axes, keepdims, [](const Tensor& v, const Dims& dims) {
    return accumulating(to_float(v), [&](const Tensor& wide) {
      const Tensor peak = largest(stop_gradient(wide), dims);
      const Tensor shift = where(isfinite(peak), peak, 0);
      return log(total(exp(wide - spread(shift, wide, dims)), dims)) + shift;
    });
  });
}

Tensor argmax(const Operand& x, std::optional<Exact<int>> axis, bool keepdims) {
  return arg_extreme("argmax", x, axis, keepdims, /*is_max=*/true);
}

Tensor argmin(const Operand& x, std::optional<Exact<int>> axis, bool keepdims) {
  return arg_extreme("argmin", x, axis, keepdims, /*is_max=*/false);
}

Tensor softmax(const Operand& x, const Axes& axes) {
  return run_array_op("softmax", x, axes.list(), [&](const Tensor& v) {
    const Dims dims = sorted_axes(axes, v);
    return accumulating(to_float(v), [&](const Tensor& wide) {
      const Tensor input = primitive::watch(wide);
      const Tensor weights = exp(shifted(input, dims));
      const Tensor y = weights / spread(total(weights, dims), input, dims);
      // The closed form keeps only y for the backward pass, not the weights as well.
      return primitive::custom_vjp({y}, {input}, [&](const Tensors& g) {
        return Tensors{y * (g[0] - spread(total(g[0] * y, dims), y, dims))};
      })[0];
    });
  });
}

Tensor log_softmax(const Operand& x, const Axes& axes) {
  return run_array_op("log_softmax", x, axes.list(), [&](const Tensor& v) {
    const Dims dims = sorted_axes(axes, v);
    return accumulating(to_float(v), [&](const Tensor& wide) {
      const Tensor z = shifted(wide, dims);
      return z - spread(log(total(exp(z), dims)), z, dims);
    });
  });
}

}  // namespace weft
