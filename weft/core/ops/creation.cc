#include <algorithm>
#include <cmath>

#include "weft/core/internal/primitives.h"

namespace weft {

using namespace detail;

namespace {

Tensor fill(const char* name, const Shape& shape, const Operand& value,
            std::optional<DType> dtype) {
  const CallSite site(name, value.where());
  fail_if_error(validate_shape(shape));
  const DType type = dtype ? *dtype : common_dtype({tensor_of(value)});
  // Models start with hundreds of these, of many shapes: none needs a program.
  if (const auto& number = value.number(); number && !is_tracing() && fits(*number, type)) {
    return filled({type, shape}, *number);
  }
  return run_op("full", {value}, {shape, type},
                [&](const Tensor& traced) { return broadcast(cast(traced, type), shape); });
}

Tensor fill_like(const char* name, const Operand& x, const Operand& value) {
  const CallSite site(name, x.where());
  const Tensor like = tensor_of(x);
  return with_weakness(fill(name, like.shape(), value, like.dtype()), like.is_weak());
}

}  // namespace

Tensor zeros(const Shape& shape, DType dtype, SourceLocation where) {
  return fill("zeros", shape, {0, where}, dtype);
}

Tensor ones(const Shape& shape, DType dtype, SourceLocation where) {
  return fill("ones", shape, {1, where}, dtype);
}

Tensor full(const Shape& shape, const Operand& value, std::optional<DType> dtype) {
  return fill("full", shape, value, dtype);
}

Tensor scalar(const Operand& value, std::optional<DType> dtype) {
  return fill("scalar", {}, value, dtype);
}

Tensor zeros_like(const Operand& x) { return fill_like("zeros_like", x, 0); }
Tensor ones_like(const Operand& x) { return fill_like("ones_like", x, 1); }
Tensor full_like(const Operand& x, const Operand& value) {
  return fill_like("full_like", x, value);
}

Tensor iota(const Shape& shape, Exact<int> axis, DType dtype, SourceLocation where) {
  return run_program("iota", where, {}, {shape, axis, dtype}, [&](const Tensors&) {
    fail_if_error(validate_shape(shape));
    if (dtype == boolean) fail("cannot count in bool");
    return Tensors{primitive::iota(dtype, shape, normalize_axis(axis, std::ssize(shape)))};
  })[0];
}

Tensor arange(Exact<int64_t> stop, DType dtype, SourceLocation where) {
  return arange(0, stop, 1, dtype, where);
}

Tensor arange(Exact<int64_t> start, Exact<int64_t> stop, Exact<int64_t> step, DType dtype,
              SourceLocation where) {
  const CallSite site("arange", where);
  if (step == 0) fail("the step is 0");
  const __int128 distance = static_cast<__int128>(stop) - start + step - (step > 0 ? 1 : -1);
  const auto count = static_cast<int64_t>(std::clamp<__int128>(distance / step, 0, kEnd));
  if (count > 0 && !fits(Number(static_cast<int64_t>(start + __int128{count - 1} * step)), dtype)) {
    fail("the values up to ", stop, " do not fit in ", describe(dtype));
  }
  if (start == 0 && step == 1) return iota({count}, 0, dtype);
  return run_op("arange", {int64_t{start}}, {count, step, dtype}, [&](const Tensor& first) {
    const Tensor index = iota({count}, 0, dtype);
    return step > 0 ? first + index * int64_t{step} : first - index * -static_cast<uint64_t>(step);
  });
}

Tensor detail::float_range(double start, double stop, double step, DType dtype,
                           SourceLocation where) {
  const CallSite site("arange", where);
  if (step == 0) fail("the step is 0");
  if (!is_float(dtype)) fail("floats need a float dtype, not ", describe(dtype));
  const double count = std::max(std::ceil((stop - start) / step), 0.0);
  if (!(count <= kMaxElements)) fail("cannot count from ", start, " to ", stop, " by ", step);
  return run_op("arange of floats", {start, step}, {count, dtype},
                [&](const Tensor& first, const Tensor& distance) {
                  return cast(first + iota({static_cast<int64_t>(count)}, 0, f64) * distance,
                              dtype);
                });
}

Tensor linspace(const Operand& start, const Operand& stop, Exact<int64_t> count, DType dtype) {
  return run_op("linspace", {start, stop}, {count, dtype}, [&](const Tensor& a, const Tensor& b) {
    if (!is_float(dtype)) fail("needs a float dtype, not ", describe(dtype));
    const Tensor index = iota({count}, 0, dtype);
    const Tensor fraction = index / std::max<int64_t>(count - 1, 1);
    return broadcast(cast(a, dtype), {}) * (1 - fraction) +
           broadcast(cast(b, dtype), {}) * fraction;
  });
}

Tensor eye(Exact<int64_t> size, DType dtype, SourceLocation where) {
  return run_program("eye", where, {}, {size, dtype}, [&](const Tensors&) {
    return Tensors{astype(iota({size, size}, 0) == iota({size, size}, 1), dtype)};
  })[0];
}

}  // namespace weft
