// The rules that ops share: type promotion, broadcasting and axes.

#include "weft/core/internal/op.h"

#include <algorithm>

#include "weft/core/internal/primitives.h"

namespace weft::detail {

Tensor tensor_of(const Operand& operand) {
  return operand.number() ? literal(*operand.number()) : operand.tensor();
}

Tensors tensors_of(std::span<const Operand> operands) {
  Tensors tensors;
  tensors.reserve(operands.size());
  for (const Operand& operand : operands) tensors.push_back(tensor_of(operand));
  return tensors;
}

Tensors checked_leaves(const AnyTree& tree, const char* role) {
  Tensors leaves = tree.leaves();
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (!leaves[i].has_value()) {
      fail(describe_leaf(tree, i, role),
           " holds nothing: it was never assigned, or was moved from");
    }
  }
  return leaves;
}

std::string describe_leaf(const AnyTree& tree, size_t leaf, const char* role) {
  const std::string name = tree.flatten(/*with_names=*/true).names[leaf];
  return name.empty() ? role : absl::StrCat(role, " (", name, ")");
}

void check_alike(const AnyTree& tree, const char* role, const AnyTree& model,
                 const char* model_role) {
  const Tensors leaves = checked_leaves(tree, role), expected = model.leaves();
  if (tree.flatten().structure != model.flatten().structure || leaves.size() != expected.size()) {
    fail(role, " and ", model_role, " differ in structure (a length, a key or a plain field)");
  }
  for (size_t i = 0; i < leaves.size(); ++i) {
    if (type_of(leaves[i]) != type_of(expected[i])) {
      fail(describe_leaf(tree, i, role), " is ", type_string(leaves[i]), ", but ", model_role,
           " is ", type_string(expected[i]));
    }
  }
}

AnyTree resolve_weak_leaves(const AnyTree& tree, const Tensors& model) {
  Tensors leaves = tree.leaves();
  for (size_t i = 0; i < std::min(leaves.size(), model.size()); ++i) {
    if (leaves[i].has_value()) leaves[i] = resolve_weak(leaves[i], model[i].dtype());
  }
  return tree.with_leaves(std::move(leaves));
}

Tensor run_array_op(const char* name, const Operand& x, const Attributes& attributes,
                    absl::FunctionRef<Tensor(const Tensor&)> body) {
  return run_op(name, {x}, attributes, [&](const Tensor& traced) { return body(strong(traced)); });
}

DType common_dtype(const Tensors& tensors) {
  DType dtype = boolean;
  for (const Tensor& tensor : tensors) {
    if (!tensor.is_weak()) dtype = promote(dtype, tensor.dtype());
  }
  for (const Tensor& tensor : tensors) {
    if (!tensor.is_weak()) continue;
    if (is_inexact(tensor.dtype())) dtype = float_dtype(dtype);
    if (is_complex(tensor.dtype())) dtype = complex_dtype(dtype);
    if (dtype == boolean) dtype = i32;
  }
  return dtype;
}

DType float_dtype(DType dtype) {
  if (is_inexact(dtype)) return dtype;
  return size_of(dtype) == 8 ? f64 : f32;
}

bool fits(Number number, DType dtype) {
  if (!is_integer(number.dtype) || !is_integer(dtype)) return true;
  if (number.dtype == u64) return dtype == u64;
  if (is_unsigned_integer(dtype) && number.integer < 0) return false;
  const int64_t value_bits = describe_dtype(dtype).bits - (is_signed_integer(dtype) ? 1 : 0);
  return value_bits >= 63 ||
         (number.integer < 0 ? ~number.integer : number.integer) >> value_bits == 0;
}

Tensor cast(const Tensor& x, DType dtype) {
  const TensorImpl& impl = TensorImpl::of(x);
  if (impl.number && !fits(*impl.number, dtype)) {
    fail("the integer ",
         x.dtype() == u64 ? absl::StrCat(static_cast<uint64_t>(impl.number->integer))
                          : absl::StrCat(impl.number->integer),
         " does not fit in ", describe(dtype));
  }
  if (impl.literal && (is_inexact(dtype) || (is_integer(dtype) && !is_float(x.dtype())))) {
    return primitive::constant(*impl.number, dtype);
  }
  if (x.dtype() == dtype) return with_weakness(x, false);
  if (!impl.number) primitive::check_fits(x, dtype);
  return primitive::elementwise("stablehlo.convert", {x}, dtype);
}

Tensor strong(const Tensor& x) { return x.is_weak() ? cast(x, common_dtype({x})) : x; }

Tensors strong(Tensors tensors) {
  for (Tensor& tensor : tensors) tensor = strong(tensor);
  return tensors;
}

bool weak_suits(const Tensor& x, DType dtype) {
  return x.is_weak() && (is_complex(dtype) || (is_float(dtype) && !is_complex(x.dtype())) ||
                         (is_integer(dtype) && is_integer(x.dtype())));
}

Tensor resolve_weak(const Tensor& x, DType dtype) {
  return weak_suits(x, dtype) ? astype(x, dtype) : x;
}

Shape broadcast_shapes(const Tensors& tensors) {
  Shape shape;
  for (const Tensor& tensor : tensors) {
    if (tensor.rank() > shape.size()) shape.insert(shape.begin(), tensor.rank() - shape.size(), 1);
    auto size = shape.end() - tensor.rank();
    for (const int64_t own : tensor.shape()) {
      if (*size == 1) *size = own;
      if (own != 1 && own != *size) {
        std::string types = type_string(tensors[0]);
        for (size_t i = 1; i < tensors.size(); ++i) types += " and " + type_string(tensors[i]);
        fail("cannot broadcast ", types, " together");
      }
      ++size;
    }
  }
  return shape;
}

Tensor broadcast(const Tensor& x, const Shape& shape) {
  if (x.shape() == shape) return x;
  const int64_t added = std::ssize(shape) - x.rank();
  if (added < 0 || !std::equal(
                       x.shape().begin(), x.shape().end(), shape.begin() + added,
                       [](int64_t from, int64_t to) { return from == to || from == 1; })) {
    fail("cannot broadcast ", type_string(x), " to ", describe(shape));
  }
  fail_if_error(validate_shape(shape));
  return primitive::broadcast_in_dim(x, shape, axis_range(added, std::ssize(shape)));
}

int normalize_axis(int axis, int rank) {
  if (axis < -rank || axis >= rank) fail("axis ", axis, " is out of range for rank ", rank);
  return axis < 0 ? axis + rank : axis;
}

std::vector<int64_t> normalize_axes(const Axes& axes, int rank) {
  if (!axes.list()) return axis_range(0, rank);
  std::vector<int64_t> result;
  for (const int given : *axes.list()) {
    const int axis = normalize_axis(given, rank);
    if (std::ranges::count(result, axis)) fail("axis ", axis, " is given twice");
    result.push_back(axis);
  }
  return result;
}

std::vector<int64_t> axis_range(int64_t begin, int64_t end, std::span<const int64_t> omitted) {
  std::vector<int64_t> axes;
  for (int64_t axis = begin; axis < end; ++axis) {
    if (!std::ranges::count(omitted, axis)) axes.push_back(axis);
  }
  return axes;
}

}  // namespace weft::detail
