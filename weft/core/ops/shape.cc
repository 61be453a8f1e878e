// Ops that rearrange elements.

#include <algorithm>

#include "weft/core/internal/primitives.h"

namespace weft {

using namespace detail;
using primitive::Dims;

namespace {

// Outside a trace the result shares x's memory, and no program runs.
Tensor view(const char* name, const Operand& x, absl::FunctionRef<Shape(const Tensor&)> new_shape) {
  const CallSite site(name, x.where());
  const Tensor given = tensor_of(x);
  const Shape shape = new_shape(given);
  fail_if_error(validate_shape(shape));
  if (!is_tracing() && !given.is_traced() && !given.is_weak()) {
    return TensorImpl::make({.array = Array(array_of(given)).reinterpret({given.dtype(), shape})});
  }
  return run_array_op("reshape", x, shape,
                      [&](const Tensor& v) { return primitive::reshape(v, shape); });
}

Tensor permute(const char* name, const Operand& x, absl::FunctionRef<Dims(int rank)> permutation) {
  const CallSite site(name, x.where());
  const Dims order = permutation(tensor_of(x).rank());
  return run_array_op("transpose", x, order,
                      [&](const Tensor& v) { return primitive::transpose(v, order); });
}

// Repeats along a new axis at `position`, which is then merged into `axis`.
Tensor replicate(const Tensor& x, int axis, int position, int64_t count) {
  if (count < 0) fail("cannot repeat ", count, " times");
  if (count == 1) return x;
  Shape split = x.shape(), merged = x.shape();
  split.insert(split.begin() + position, count);
  fail_if_error(validate_shape(split));
  merged[axis] *= count;
  const Dims kept = axis_range(0, x.rank() + 1, Dims{position});
  return primitive::reshape(primitive::broadcast_in_dim(x, split, kept), merged);
}

Tensor join(Tensors parts, int axis) {
  if (parts.empty()) fail("needs at least one tensor");
  const DType dtype = common_dtype(parts);
  const Tensor first = parts[0];
  const int along = normalize_axis(axis, first.rank());
  for (Tensor& part : parts) {
    Shape shape = part.shape();
    if (part.rank() == first.rank()) shape[along] = first.shape()[along];
    if (shape != first.shape()) {
      fail("cannot join ", type_string(first), " and ", type_string(part), " along axis ", along);
    }
    part = cast(part, dtype);
  }
  return primitive::concatenate(parts, along);
}

Tensors cut(const Tensor& x, int axis, int64_t count) {
  Tensors parts;
  for (int64_t i = 0; i < count; ++i) {
    const int64_t size = x.dim(axis) / count;
    parts.push_back(slice(x, axis, i * size, (i + 1) * size));
  }
  return parts;
}

}  // namespace

Tensor reshape(const Operand& x, const Shape& shape) {
  return view("reshape", x, [&](const Tensor& v) {
    Shape result = shape;
    const auto unknown = std::ranges::find(result, -1);
    if (unknown != result.end()) *unknown = 1;
    const int64_t known = validate_shape(result).ok() ? ArrayType{f32, result}.element_count() : -1;
    if (unknown == result.end() ? known != v.size() : known <= 0 || v.size() % known != 0) {
      fail("cannot give ", type_string(v), " the shape ", describe(shape));
    }
    if (unknown != result.end()) *unknown = v.size() / known;
    return result;
  });
}

Tensor flatten(const Operand& x, Exact<int> first_axis, Exact<int> last_axis) {
  return view("flatten", x, [&](const Tensor& v) {
    Shape shape = v.rank() == 0 ? Shape{1} : v.shape();
    const int first = normalize_axis(first_axis, std::ssize(shape));
    const int last = normalize_axis(last_axis, std::ssize(shape));
    if (first > last) fail("axis ", first, " comes after axis ", last);
    for (int axis = first + 1; axis <= last; ++axis) shape[first] *= shape[axis];
    shape.erase(shape.begin() + first + 1, shape.begin() + last + 1);
    return shape;
  });
}

Tensor expand_dims(const Operand& x, Exact<int> axis) {
  return view("expand_dims", x, [&](const Tensor& v) {
    Shape shape = v.shape();
    shape.insert(shape.begin() + normalize_axis(axis, v.rank() + 1), 1);
    return shape;
  });
}

Tensor squeeze(const Operand& x, const Axes& axes) {
  return view("squeeze", x, [&](const Tensor& v) {
    const Dims chosen = normalize_axes(axes, v.rank());
    Shape shape;
    for (int axis = 0; axis < v.rank(); ++axis) {
      const bool is_chosen = std::ranges::count(chosen, axis) > 0;
      if (is_chosen && v.dim(axis) == 1) continue;
      if (is_chosen && axes.list())
        fail("axis ", axis, " of ", type_string(v), " is not of size 1");
      shape.push_back(v.dim(axis));
    }
    return shape;
  });
}

Tensor transpose(const Operand& x, const Axes& permutation) {
  return permute("transpose", x, [&](int rank) {
    Dims order = normalize_axes(permutation, rank);
    if (!permutation.list()) std::ranges::reverse(order);
    if (order.size() != rank) fail(describe(order), " is not a permutation of ", rank, " axes");
    return order;
  });
}

Tensor swapaxes(const Operand& x, Exact<int> axis1, Exact<int> axis2) {
  return permute("swapaxes", x, [&](int rank) {
    Dims order = axis_range(0, rank);
    std::swap(order[normalize_axis(axis1, rank)], order[normalize_axis(axis2, rank)]);
    return order;
  });
}

Tensor moveaxis(const Operand& x, Exact<int> source, Exact<int> destination) {
  return permute("moveaxis", x, [&](int rank) {
    const int64_t moved = normalize_axis(source, rank);
    Dims order = axis_range(0, rank, Dims{moved});
    order.insert(order.begin() + normalize_axis(destination, rank), moved);
    return order;
  });
}

Tensor broadcast_to(const Operand& x, const Shape& shape) {
  return run_array_op("broadcast_to", x, shape,
                      [&](const Tensor& v) { return broadcast(v, shape); });
}

Tensor flip(const Operand& x, const Axes& axes) {
  return run_array_op("flip", x, axes.list(), [&](const Tensor& v) {
    return primitive::reverse(v, normalize_axes(axes, v.rank()));
  });
}

Tensor roll(const Operand& x, Exact<int64_t> shift, Exact<int> axis) {
  return run_array_op("roll", x, {shift, axis}, [&](const Tensor& v) {
    const int64_t size = v.dim(axis);
    if (size == 0 || shift % size == 0) return v;
    return join({slice(v, axis, -(shift % size)), slice(v, axis, 0, -(shift % size))}, axis);
  });
}

Tensor tile(const Operand& x, const std::vector<int64_t>& repeats) {
  return run_array_op("tile", x, repeats, [&](const Tensor& v) {
    Tensor result = v;
    while (result.rank() < repeats.size()) result = expand_dims(result, 0);
    int axis = result.rank() - static_cast<int>(repeats.size());
    for (const int64_t count : repeats) {
      result = replicate(result, axis, axis, count);
      ++axis;
    }
    return result;
  });
}

Tensor repeat(const Operand& x, Exact<int64_t> repeats, Exact<int> axis) {
  return run_array_op("repeat", x, {repeats, axis}, [&](const Tensor& v) {
    const int along = normalize_axis(axis, v.rank());
    return replicate(v, along, along + 1, repeats);
  });
}

Tensor pad(const Operand& x, const std::vector<std::pair<int64_t, int64_t>>& widths,
           const Operand& value) {
  return run_op("pad", {x, value}, widths, [&](const Tensor& given, const Tensor& fill) {
    const Tensor v = strong(given);
    if (widths.size() != v.rank()) fail(widths.size(), " widths do not suit ", type_string(v));
    Dims low, high;
    for (const auto& [before, after] : widths) {
      if (std::min(before, after) < 0 || std::max(before, after) > kMaxElements) {
        fail("the widths ", describe(Shape{before, after}), " are negative or too large");
      }
      low.push_back(before);
      high.push_back(after);
    }
    return primitive::pad(v, broadcast(cast(fill, v.dtype()), {}), low, high);
  });
}

Tensor pad(const Operand& x, std::initializer_list<PadWidths> widths, const Operand& value) {
  std::vector<std::pair<int64_t, int64_t>> pairs;
  for (const auto& [before, after] : widths) pairs.emplace_back(before, after);
  return pad(x, pairs, value);
}

Tensor concatenate(const std::vector<Tensor>& parts, Exact<int> axis, SourceLocation where) {
  return run_program("concatenate", where, parts, axis,
                     [&](const Tensors& traced) { return Tensors{join(traced, axis)}; })[0];
}

Tensor stack(const std::vector<Tensor>& parts, Exact<int> axis, SourceLocation where) {
  return run_program("stack", where, parts, axis, [&](const Tensors& traced) {
    const DType dtype = common_dtype(traced);
    Tensors rows;
    for (const Tensor& part : traced) {
      if (part.shape() != traced[0].shape()) {
        fail("cannot stack ", type_string(traced[0]), " and ", type_string(part));
      }
      rows.push_back(expand_dims(cast(part, dtype), axis));
    }
    return Tensors{join(rows, axis)};
  })[0];
}

std::vector<Tensor> split(const Operand& x, Exact<int64_t> equal_parts, Exact<int> axis) {
  return run_program("split", x.where(), {tensor_of(x)}, {equal_parts, axis},
                     [&](const Tensors& v) {
                       if (equal_parts < 1 || v[0].dim(axis) % equal_parts != 0) {
                         fail("cannot cut axis ", axis, " of ", type_string(v[0]), " into ",
                              equal_parts, " equal parts");
                       }
                       return cut(v[0], axis, equal_parts);
                     });
}

std::vector<Tensor> unstack(const Operand& x, Exact<int> axis) {
  return run_program("unstack", x.where(), {tensor_of(x)}, axis, [&](const Tensors& v) {
    Tensors parts = cut(v[0], axis, v[0].dim(axis));
    for (Tensor& part : parts) part = squeeze(part, axis);
    return parts;
  });
}

}  // namespace weft
