// Ops that read or replace chosen elements.

#include <algorithm>
#include <bit>

#include "weft/core/internal/indices.h"
#include "weft/core/internal/reduction.h"

namespace weft {

using namespace detail;
using primitive::Dims;

Tensor detail::wrap_index(const Tensor& index, int64_t size) {
  const DType dtype = index.dtype();
  if (!is_integer(dtype)) fail("indices must be integers, not ", type_string(index));
  const DType wide =
      (size_of(dtype) == 8 && !index.is_weak()) || dtype == u32 || !fits(Number(size), i32) ? i64
                                                                                            : i32;
  if (const TensorImpl& impl = TensorImpl::of(index); impl.literal && fits(*impl.number, wide)) {
    const int64_t value = impl.number->integer;
    return primitive::constant(Number(value < 0 ? value + size : value), wide);
  }
  if (dtype == u64) return cast(minimum(cast(index, u64), size), wide);
  // A weak scalar holds 64 bits, of which narrowing must not make a valid index.
  const Tensor result =
      cast(index.is_weak() ? clip(cast(index, i64), -size - 1, size) : index, wide);
  return is_unsigned_integer(dtype) ? result : where(result < 0, result + size, result);
}

Tensor detail::cast_update(const Tensor& update, const Tensor& x) {
  if ((is_inexact(update.dtype()) && !is_inexact(x.dtype())) ||
      (is_complex(update.dtype()) && !is_complex(x.dtype()))) {
    fail("cannot write ", type_string(update), " into ", type_string(x), "; use astype");
  }
  return cast(update, x.dtype());
}

namespace {

Tensors wrap_starts(const Tensor& x, std::span<const Tensor> starts) {
  if (starts.size() != x.rank()) fail(starts.size(), " offsets do not suit ", type_string(x));
  Tensors wrapped;
  for (int axis = 0; axis < x.rank(); ++axis) {
    if (starts[axis].rank() != 0)
      fail("an offset must be a scalar, not ", type_string(starts[axis]));
    wrapped.push_back(wrap_index(starts[axis], x.dim(axis)));
  }
  const DType dtype = common_dtype(wrapped);
  for (Tensor& start : wrapped) start = cast(start, dtype);
  return wrapped;
}

Tensors start_on_axis(const Tensor& x, const Tensor& start, int axis) {
  Tensors starts(x.rank(), literal(Number(0)));
  starts[normalize_axis(axis, x.rank())] = start;
  return starts;
}

void check_block(const Tensor& x, const Shape& sizes) {
  if (!std::ranges::equal(sizes, x.shape(),
                          [](int64_t a, int64_t b) { return a >= 0 && a <= b; })) {
    fail("a block of shape ", describe(sizes), " does not fit in ", type_string(x));
  }
}

Tensor read_block(const Tensor& x, std::span<const Tensor> starts, const Shape& sizes) {
  check_block(x, sizes);
  return primitive::dynamic_slice(x, wrap_starts(x, starts), sizes);
}

Tensor write_block(const Tensor& x, const Tensor& update, std::span<const Tensor> starts) {
  check_block(x, update.shape());
  return primitive::dynamic_update_slice(x, cast_update(update, x), wrap_starts(x, starts));
}

// A C++ number is known now, so its being out of range is a mistake that can be reported.
void check_known_index(const Operand& x, const Operand& index, int axis) {
  if (!index.number() || !is_integer(index.number()->dtype)) return;
  const Tensor indexed = tensor_of(x);
  const auto size = static_cast<double>(indexed.dim(axis));
  if (const double value = index.number()->real; value < -size || value >= size) {
    fail("index ", value, " is out of range for axis ", axis, " of ", type_string(indexed));
  }
}

Shape taken_shape(const Tensor& x, const Tensor& indices, int axis) {
  Shape shape = x.shape();
  shape.insert(shape.erase(shape.begin() + axis), indices.shape().begin(), indices.shape().end());
  fail_if_error(validate_shape(shape));
  return shape;
}

Tensor gather(const Tensor& x, const Tensor& indices, primitive::Indexing indexing,
              const Shape& result_shape) {
  const int64_t size = x.shape()[indexing.axis];
  const Tensor wrapped = wrap_index(indices, size);
  if (std::ranges::count(result_shape, 0)) return zeros(result_shape, x.dtype());
  if (size == 0) fail("axis ", indexing.axis, " of ", type_string(x), " has no element to take");
  return primitive::gather(x, expand_dims(wrapped, -1), indexing);
}

Tensor scatter_with(const char* name, const Operand& x, const Operand& indices,
                    const Operand& updates, int axis, TensorFunction combine) {
  const CallSite site(name, x.where());
  check_known_index(x, indices, axis);
  return run_op(name, {x, indices, updates}, axis,
                [&](const Tensor& v, const Tensor& index, const Tensor& values) {
                  const int along = normalize_axis(axis, v.rank());
                  const Tensor wrapped = wrap_index(index, v.dim(along));
                  const Tensor all =
                      broadcast(cast_update(values, v), taken_shape(v, index, along));
                  if (v.size() == 0 || all.size() == 0) return v;
                  return primitive::scatter(v, expand_dims(wrapped, -1), all, along, combine);
                });
}

Tensor triangle(const char* name, const Operand& x, int64_t diagonal, bool lower) {
  return run_array_op(name, x, diagonal, [&](const Tensor& v) {
    if (v.rank() < 2) fail("needs two axes, not ", type_string(v));
    const Shape matrix = {v.dim(-2), v.dim(-1)};
    Tensor row = iota(matrix, 0);
    if (diagonal != 0) row = row + std::clamp(diagonal, -matrix[0], matrix[1]);
    const Tensor column = iota(matrix, 1);
    return where(lower ? row >= column : row <= column, v, zeros({}, v.dtype()));
  });
}

}  // namespace

Tensor slice(const Operand& x, Exact<int> axis, Exact<int64_t> start, Exact<int64_t> stop,
             Exact<int64_t> step) {
  return run_array_op("slice", x, {axis, start, stop, step}, [&](const Tensor& v) {
    if (step < 1) fail("the step ", step, " is not positive; flip reverses an axis");
    const int along = normalize_axis(axis, v.rank());
    const int64_t size = v.shape()[along];
    auto bound = [&](int64_t i) { return std::clamp<int64_t>(i < 0 ? i + size : i, 0, size); };
    Dims starts(v.rank(), 0), limits = v.shape(), strides(v.rank(), 1);
    starts[along] = bound(start);
    limits[along] = std::max(bound(stop), bound(start));
    strides[along] = std::min<int64_t>(step, std::max<int64_t>(size, 1));
    return primitive::slice(v, starts, limits, strides);
  });
}

Tensor take(const Operand& x, const Operand& indices, Exact<int> axis) {
  const CallSite site("take", x.where());
  check_known_index(x, indices, axis);
  return run_op("take", {x, indices}, axis, [&](const Tensor& v, const Tensor& index) {
    const int along = normalize_axis(axis, v.rank());
    if (index.rank() > 0) return gather(v, index, {along}, taken_shape(v, index, along));
    if (is_integer(index.dtype()) && indices.number() && !index.is_traced()) {
      const int64_t at = indices.number()->integer;
      return squeeze(slice(v, along, at, at == -1 ? kEnd : at + 1), along);
    }
    return squeeze(dynamic_slice_in_dim(v, index, 1, along), along);
  });
}

Tensor Tensor::operator[](const Operand& index) const {
  return take({*this, index.where()}, index);
}

Tensor take_along_axis(const Operand& x, const Operand& indices, Exact<int> axis) {
  return run_op("take_along_axis", {x, indices}, axis, [&](const Tensor& v, const Tensor& index) {
    const int along = normalize_axis(axis, v.rank());
    auto refuse = [&] {
      fail("the indices ", type_string(index), " do not suit ", type_string(v));
    };
    if (index.rank() != v.rank()) refuse();
    Shape source = v.shape(), result = index.shape();
    for (const int64_t other : axis_range(0, v.rank(), Dims{along})) {
      if (source[other] == 1) source[other] = result[other];
      if (result[other] == 1) result[other] = source[other];
      if (source[other] != result[other]) refuse();
    }
    return gather(broadcast(v, source), broadcast(index, result), {along, true}, result);
  });
}

Tensor scatter(const Operand& x, const Operand& indices, const Operand& updates, Exact<int> axis) {
  return scatter_with("scatter", x, indices, updates, axis,
                      [](const Tensors& pair) { return Tensors{pair[1]}; });
}

Tensor scatter_add(const Operand& x, const Operand& indices, const Operand& updates,
                   Exact<int> axis) {
  return scatter_with("scatter_add", x, indices, updates, axis, combiner("stablehlo.add"));
}

Tensor dynamic_slice(const Operand& x, const std::vector<Operand>& starts, const Shape& sizes) {
  Tensors operands = tensors_of(starts);
  operands.insert(operands.begin(), tensor_of(x));
  return run_program("dynamic_slice", x.where(), operands, sizes, [&](const Tensors& v) {
    return Tensors{read_block(strong(v[0]), std::span(v).subspan(1), sizes)};
  })[0];
}

Tensor dynamic_update_slice(const Operand& x, const Operand& update,
                            const std::vector<Operand>& starts) {
  Tensors operands = tensors_of(starts);
  operands.insert(operands.begin(), {tensor_of(x), tensor_of(update)});
  return run_program("dynamic_update_slice", x.where(), operands, {}, [](const Tensors& v) {
    return Tensors{write_block(strong(v[0]), v[1], std::span(v).subspan(2))};
  })[0];
}

Tensor dynamic_slice_in_dim(const Operand& x, const Operand& start, Exact<int64_t> size,
                            Exact<int> axis) {
  return run_op("dynamic_slice_in_dim", {x, start}, {size, axis},
                [&](const Tensor& v, const Tensor& at) {
                  Shape sizes = v.shape();
                  sizes[normalize_axis(axis, v.rank())] = size;
                  return read_block(v, start_on_axis(v, at, axis), sizes);
                });
}

Tensor dynamic_update_slice_in_dim(const Operand& x, const Operand& update, const Operand& start,
                                   Exact<int> axis) {
  return run_op("dynamic_update_slice_in_dim", {x, update, start}, axis,
                [&](const Tensor& v, const Tensor& block, const Tensor& at) {
                  return write_block(v, block, start_on_axis(v, at, axis));
                });
}

Tensor segment_sum(const Operand& x, const Operand& segments, Exact<int64_t> count) {
  return run_op("segment_sum", {x, segments}, count, [&](const Tensor& v, const Tensor& ids) {
    if (v.rank() == 0 || ids.shape() != Shape{v.dim(0)} || !is_integer(ids.dtype()))
      fail(type_string(v), " needs one integer for each row, not ", type_string(ids));
    const Tensor index = where(ids < 0, int64_t{count}, wrap_index(ids, count));
    return accumulating(with_room_to_sum(v, v.dim(0)), [&](const Tensor& wide) {
      Shape shape = v.shape();
      shape[0] = count;
      return scatter_add(zeros(shape, wide.dtype()), index, wide);
    });
  });
}

Tensor searchsorted(const Operand& sorted, const Operand& values, Side side) {
  return run_op("searchsorted", {sorted, values}, side, [&](const Tensor& table, const Tensor& v) {
    if (table.rank() != 1) fail("the sorted tensor must have one axis, not ", type_string(table));
    const int64_t size = table.dim(0);
    if (size > INT32_MAX / 2) fail("the indices do not fit in i32");
    const auto is_less = [](const Tensor& a, const Tensor& b) {
      return (a < b) | (isnan(b) & ~isnan(a));
    };
    // Finds the bits of the count of elements that go before, from the highest.
    Tensor before = zeros(v.shape(), i32);
    for (int64_t step = std::bit_floor<uint64_t>(size); step > 0; step /= 2) {
      const Tensor more = before + step, last = take(table, more - 1);
      const Tensor goes_before = side == Side::left ? is_less(last, v) : ~is_less(v, last);
      before = where((more <= size) & goes_before, more, before);
    }
    return before;
  });
}

Tensor diag(const Operand& x, Exact<int64_t> diagonal) {
  return run_array_op("diag", x, diagonal, [&](const Tensor& v) {
    if (v.rank() != 1 && v.rank() != 2) fail("needs one axis or two, not ", type_string(v));
    const int64_t offset = std::clamp<int64_t>(diagonal, -kMaxElements, kMaxElements);
    const int64_t top = std::max<int64_t>(-offset, 0), left = std::max<int64_t>(offset, 0);
    if (v.rank() == 1) {
      const Shape square(2, v.dim(0));
      return pad(where(iota(square, 0) == iota(square, 1), v, zeros({}, v.dtype())),
                 {{top, left}, {left, top}}, zeros({}, v.dtype()));
    }
    const int64_t count = std::min(v.dim(0) - top, v.dim(1) - left), step = v.dim(1) + 1;
    if (count <= 0) return zeros({0}, v.dtype());
    const int64_t first = top * v.dim(1) + left;
    return slice(flatten(v), 0, first, first + (count - 1) * step + 1, step);
  });
}

Tensor one_hot(const Operand& indices, Exact<int64_t> classes, DType dtype) {
  return run_array_op("one_hot", indices, {classes, dtype}, [&](const Tensor& index) {
    if (!is_integer(index.dtype())) fail("indices must be integers, not ", type_string(index));
    return cast(expand_dims(index, -1) == iota({classes}, 0), dtype);
  });
}

Tensor tril(const Operand& x, Exact<int64_t> diagonal) {
  return triangle("tril", x, diagonal, /*lower=*/true);
}
Tensor triu(const Operand& x, Exact<int64_t> diagonal) {
  return triangle("triu", x, diagonal, /*lower=*/false);
}

}  // namespace weft
