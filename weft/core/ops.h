// Operations on tensors, with NumPy's names and broadcasting and JAX's type promotion. Outside a
// transform each runs at once. docs/api.md is the reference.

#pragma once

#include <limits>
#include <string_view>
#include <utility>

#include "weft/core/subscript.h"
#include "weft/core/tensor.h"

namespace weft {

// One axis, several, or by default all of them.
class Axes {
 public:
  Axes() = default;
  template <detail::WholeNumber T>
  Axes(T axis) : list_(std::vector{static_cast<int>(axis)}) {}
  // Not an axis. To compare elements with a number, use maximum or minimum.
  template <std::floating_point T>
  Axes(T an_axis_must_be_an_integer) = delete;
  Axes(std::initializer_list<int> axes) : list_(axes) {}
  Axes(std::vector<int> axes) : list_(std::move(axes)) {}

  const std::optional<std::vector<int>>& list() const { return list_; }

 private:
  std::optional<std::vector<int>> list_;
};

// Creation.

Tensor zeros(const Shape& shape, DType dtype = f32,
             SourceLocation where = SourceLocation::current());
Tensor ones(const Shape& shape, DType dtype = f32,
            SourceLocation where = SourceLocation::current());
// Without a dtype, a C++ number gives f32, i32 or boolean.
Tensor full(const Shape& shape, const Operand& value, std::optional<DType> dtype = {});
Tensor scalar(const Operand& value, std::optional<DType> dtype = {});
Tensor zeros_like(const Operand& x);
Tensor ones_like(const Operand& x);
Tensor full_like(const Operand& x, const Operand& value);
Tensor arange(Exact<int64_t> stop, DType dtype = i32,
              SourceLocation where = SourceLocation::current());
Tensor arange(Exact<int64_t> start, Exact<int64_t> stop, Exact<int64_t> step = 1, DType dtype = i32,
              SourceLocation where = SourceLocation::current());
namespace detail {
Tensor float_range(double start, double stop, double step, DType dtype, SourceLocation where);
}
// If any argument is a float, so is the result. As in NumPy, rounding decides the count where the
// steps end near `stop`, so prefer linspace there.
template <std::floating_point Stop>
Tensor arange(Stop stop, DType dtype = f32, SourceLocation where = SourceLocation::current()) {
  return detail::float_range(0, stop, 1, dtype, where);
}
template <Arithmetic Start, Arithmetic Stop, Arithmetic Step = int>
  requires std::floating_point<std::common_type_t<Start, Stop, Step>>
Tensor arange(Start start, Stop stop, Step step = 1, DType dtype = f32,
              SourceLocation where = SourceLocation::current()) {
  return detail::float_range(start, stop, step, dtype, where);
}
Tensor linspace(const Operand& start, const Operand& stop, Exact<int64_t> count, DType dtype = f32);
// Each element is its own index along `axis`.
Tensor iota(const Shape& shape, Exact<int> axis, DType dtype = i32,
            SourceLocation where = SourceLocation::current());
Tensor eye(Exact<int64_t> size, DType dtype = f32,
           SourceLocation where = SourceLocation::current());

// Elementwise.

Tensor astype(const Operand& x, DType dtype);
Tensor bitcast(const Operand& x, DType dtype);  // Between dtypes of one size.
Tensor stop_gradient(const Operand& x);

Tensor abs(const Operand& x);
Tensor real(const Operand& x);
Tensor imag(const Operand& x);
Tensor conj(const Operand& x);
Tensor angle(const Operand& x);  // In [-pi, pi].
Tensor make_complex(const Operand& real, const Operand& imag);
Tensor sign(const Operand& x);
Tensor square(const Operand& x);
Tensor sqrt(const Operand& x);
Tensor rsqrt(const Operand& x);
Tensor cbrt(const Operand& x);
Tensor exp(const Operand& x);
Tensor exp2(const Operand& x);
Tensor expm1(const Operand& x);
Tensor log(const Operand& x);
Tensor log2(const Operand& x);
Tensor log1p(const Operand& x);
Tensor sin(const Operand& x);
Tensor cos(const Operand& x);
Tensor tan(const Operand& x);
Tensor tanh(const Operand& x);
Tensor asin(const Operand& x);
Tensor acos(const Operand& x);
Tensor atan(const Operand& x);
Tensor sinh(const Operand& x);
Tensor cosh(const Operand& x);
Tensor asinh(const Operand& x);
Tensor acosh(const Operand& x);
Tensor atanh(const Operand& x);
Tensor sigmoid(const Operand& x);
Tensor erf(const Operand& x);
Tensor erfc(const Operand& x);
Tensor erfinv(const Operand& x);
Tensor floor(const Operand& x);
Tensor ceil(const Operand& x);
Tensor round(const Operand& x);  // Ties go to even.
Tensor isnan(const Operand& x);
Tensor isinf(const Operand& x);
Tensor isfinite(const Operand& x);

Tensor maximum(const Operand& x, const Operand& y);
Tensor minimum(const Operand& x, const Operand& y);
Tensor pow(const Operand& x, const Operand& y);
Tensor atan2(const Operand& y, const Operand& x);
Tensor logaddexp(const Operand& x, const Operand& y);
Tensor floor_divide(const Operand& x, const Operand& y);
Tensor clip(const Operand& x, const Operand& low, const Operand& high);
Tensor where(const Operand& condition, const Operand& if_true, const Operand& if_false);
// Whether |x - y| <= atol + rtol * |y|. An infinity is close only to itself, and NaN to nothing.
Tensor isclose(const Operand& x, const Operand& y, double rtol = 1e-5, double atol = 1e-8);
Tensor allclose(const Operand& x, const Operand& y, double rtol = 1e-5, double atol = 1e-8);

Tensor operator-(const Operand& x);
Tensor operator~(const Operand& x);
Tensor operator+(const Operand& x, const Operand& y);
Tensor operator-(const Operand& x, const Operand& y);
Tensor operator*(const Operand& x, const Operand& y);
Tensor operator/(const Operand& x, const Operand& y);  // Integers give floats, as in NumPy.
Tensor operator%(const Operand& x, const Operand& y);  // Has the sign of y, as in NumPy.
Tensor operator&(const Operand& x, const Operand& y);
Tensor operator|(const Operand& x, const Operand& y);
Tensor operator^(const Operand& x, const Operand& y);
Tensor operator<<(const Operand& x, const Operand& y);
Tensor operator>>(const Operand& x, const Operand& y);
Tensor operator==(const Operand& x, const Operand& y);
Tensor operator!=(const Operand& x, const Operand& y);
Tensor operator<(const Operand& x, const Operand& y);
Tensor operator<=(const Operand& x, const Operand& y);
Tensor operator>(const Operand& x, const Operand& y);
Tensor operator>=(const Operand& x, const Operand& y);

// Elementwise too. They take a Tensor so as to win over its conversion to bool.
Tensor operator!(const Tensor& x);
Tensor operator&&(const Tensor& x, const Operand& y);
Tensor operator||(const Tensor& x, const Operand& y);

// These rebind the handle; its copies keep their values.
inline Tensor& operator+=(Tensor& x, const Operand& y) { return x = Operand(x, y.where()) + y; }
inline Tensor& operator-=(Tensor& x, const Operand& y) { return x = Operand(x, y.where()) - y; }
inline Tensor& operator*=(Tensor& x, const Operand& y) { return x = Operand(x, y.where()) * y; }
inline Tensor& operator/=(Tensor& x, const Operand& y) { return x = Operand(x, y.where()) / y; }

// Reductions. Bools and narrow integers are summed in 32 bits, or in 64 if 32 could overflow.

Tensor sum(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor prod(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor max(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor min(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor all(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor any(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor mean(const Operand& x, const Axes& axes = {}, bool keepdims = false);
Tensor var(const Operand& x, const Axes& axes = {}, bool keepdims = false, Exact<int> ddof = 0);
Tensor stddev(const Operand& x, const Axes& axes = {}, bool keepdims = false, Exact<int> ddof = 0);
Tensor logsumexp(const Operand& x, const Axes& axes = {}, bool keepdims = false);
// The i32 index of the first extreme. Without an axis, it indexes the flattened tensor.
Tensor argmax(const Operand& x, std::optional<Exact<int>> axis = {}, bool keepdims = false);
Tensor argmin(const Operand& x, std::optional<Exact<int>> axis = {}, bool keepdims = false);
Tensor softmax(const Operand& x, const Axes& axes = -1);
Tensor log_softmax(const Operand& x, const Axes& axes = -1);
Tensor cumsum(const Operand& x, Exact<int> axis = -1, bool reverse = false);
Tensor cumprod(const Operand& x, Exact<int> axis = -1, bool reverse = false);
Tensor cummax(const Operand& x, Exact<int> axis = -1, bool reverse = false);
Tensor cummin(const Operand& x, Exact<int> axis = -1, bool reverse = false);
// Row i of the result sums the rows of x whose segment is i. Others than [0, count) are dropped.
Tensor segment_sum(const Operand& x, const Operand& segments, Exact<int64_t> count);

// Sorting is stable, and counts NaN as the largest value.

Tensor sort(const Operand& x, Exact<int> axis = -1, bool descending = false);
Tensor argsort(const Operand& x, Exact<int> axis = -1, bool descending = false);
// The k largest along the last axis, in descending order, and their indices.
[[nodiscard]] std::pair<Tensor, Tensor> top_k(const Operand& x, Exact<int64_t> k);

// The i32 place of each value in a sorted vector: before the elements that equal it, or after.
enum class Side : uint8_t { left, right };
Tensor searchsorted(const Operand& sorted, const Operand& values, Side side = Side::left);

// Products.

Tensor matmul(const Operand& x, const Operand& y);
Tensor outer(const Operand& x, const Operand& y);  // Of both, flattened.
// einsum("bqhd,bkhd->bhqk", {q, k}). Operands are contracted from left to right.
Tensor einsum(std::string_view equation, const std::vector<Tensor>& operands,
              SourceLocation where = SourceLocation::current());
template <typename... Rest>
Tensor einsum(std::string_view equation, const Operand& first, const Rest&... rest) {
  return einsum(equation, std::vector<Tensor>{first.tensor(), rest...}, first.where());
}

// Windows slide over x[batch, spatial..., channels]. Each list has one entry for every spatial
// axis, or a single entry for all of them.

struct ConvOptions {
  std::vector<int64_t> stride = {1};
  std::vector<int64_t> padding = {0};  // Zeros on both sides.
  std::vector<int64_t> dilation = {1};
  int64_t groups = 1;
};
// Cross-correlates with kernel[spatial..., channels / groups, output channels].
Tensor conv(const Operand& x, const Operand& kernel, const ConvOptions& options = {});

struct ConvTransposeOptions {
  std::vector<int64_t> stride = {1};
  std::vector<int64_t> padding = {0};         // Cut from both sides of the result.
  std::vector<int64_t> output_padding = {0};  // Given back at its end.
  std::vector<int64_t> dilation = {1};
  int64_t groups = 1;
};
// Each element adds its product with the kernel to the result, `stride` after the one before, as in
// PyTorch. The kernel is laid out as for conv.
Tensor conv_transpose(const Operand& x, const Operand& kernel,
                      const ConvTransposeOptions& options = {});

struct PoolOptions {
  std::vector<int64_t> stride = {};  // By default the window's size.
  std::vector<int64_t> padding = {0};
};
Tensor max_pool(const Operand& x, const Shape& window, const PoolOptions& options = {});
// Padding counts as zeros.
Tensor avg_pool(const Operand& x, const Shape& window, const PoolOptions& options = {});

// Shapes.

Tensor reshape(const Operand& x, const Shape& shape);  // One size may be -1.
Tensor flatten(const Operand& x, Exact<int> first_axis = 0, Exact<int> last_axis = -1);
Tensor transpose(const Operand& x, const Axes& permutation = {});  // By default, reversed.
Tensor swapaxes(const Operand& x, Exact<int> axis1, Exact<int> axis2);
Tensor moveaxis(const Operand& x, Exact<int> source, Exact<int> destination);
Tensor expand_dims(const Operand& x, Exact<int> axis);
Tensor squeeze(const Operand& x, const Axes& axes = {});
Tensor broadcast_to(const Operand& x, const Shape& shape);
Tensor flip(const Operand& x, const Axes& axes = {});
Tensor roll(const Operand& x, Exact<int64_t> shift, Exact<int> axis);
Tensor tile(const Operand& x, const std::vector<int64_t>& repeats);
Tensor repeat(const Operand& x, Exact<int64_t> repeats, Exact<int> axis);
// {before, after} for each axis.
struct PadWidths {
  Exact<int64_t> before, after;
};
Tensor pad(const Operand& x, std::initializer_list<PadWidths> widths, const Operand& value = 0);
Tensor pad(const Operand& x, const std::vector<std::pair<int64_t, int64_t>>& widths,
           const Operand& value = 0);
Tensor concatenate(const std::vector<Tensor>& parts, Exact<int> axis = 0,
                   SourceLocation where = SourceLocation::current());
Tensor stack(const std::vector<Tensor>& parts, Exact<int> axis = 0,
             SourceLocation where = SourceLocation::current());
[[nodiscard]] std::vector<Tensor> split(const Operand& x, Exact<int64_t> equal_parts,
                                        Exact<int> axis = 0);
[[nodiscard]] std::vector<Tensor> unstack(const Operand& x, Exact<int> axis = 0);

// Indexing. A negative index counts from the end. An index in a tensor that is out of range is
// clamped when it reads, and ignored when it writes.

inline constexpr int64_t kEnd = std::numeric_limits<int64_t>::max();

// Python's x[start:stop:step] along one axis, for a positive step.
Tensor slice(const Operand& x, Exact<int> axis, Exact<int64_t> start, Exact<int64_t> stop = kEnd,
             Exact<int64_t> step = 1);
// The axes of `indices` take the place of `axis`.
Tensor take(const Operand& x, const Operand& indices, Exact<int> axis = 0);
Tensor take_along_axis(const Operand& x, const Operand& indices, Exact<int> axis);
// A copy of x in which take(x, indices, axis) is replaced by, or increased by, `updates`.
Tensor scatter(const Operand& x, const Operand& indices, const Operand& updates,
               Exact<int> axis = 0);
Tensor scatter_add(const Operand& x, const Operand& indices, const Operand& updates,
                   Exact<int> axis = 0);
// A block at run-time offsets, which are moved as far as needed for it to fit.
Tensor dynamic_slice(const Operand& x, const std::vector<Operand>& starts, const Shape& sizes);
Tensor dynamic_update_slice(const Operand& x, const Operand& update,
                            const std::vector<Operand>& starts);
Tensor dynamic_slice_in_dim(const Operand& x, const Operand& start, Exact<int64_t> size,
                            Exact<int> axis);
Tensor dynamic_update_slice_in_dim(const Operand& x, const Operand& update, const Operand& start,
                                   Exact<int> axis);
// Adds a last axis. An index outside [0, classes) gives zeros.
Tensor one_hot(const Operand& indices, Exact<int64_t> classes, DType dtype = f32);
// A matrix's diagonal, or the matrix that has a vector as its diagonal.
Tensor diag(const Operand& x, Exact<int64_t> diagonal = 0);
Tensor tril(const Operand& x, Exact<int64_t> diagonal = 0);
Tensor triu(const Operand& x, Exact<int64_t> diagonal = 0);

}  // namespace weft
