#include "weft/core/fft.h"

#include "weft/core/internal/op.h"
#include "weft/core/internal/primitives.h"
#include "weft/core/internal/trace.h"

namespace weft::fft {
namespace {

using namespace detail;
using primitive::Dims;
using stablehlo::FftType;

constexpr size_t kMaxAxesAtOnce = 3;

// Cuts the axis to `length`, or pads its end with zeros.
Tensor resize(const Tensor& x, int axis, int64_t length) {
  Dims high(x.rank(), 0);
  high[axis] = length - x.dim(axis);
  return primitive::pad(x, primitive::constant(Number(0), x.dtype()), Dims(x.rank(), 0), high);
}

// Over the last axes.
Tensor transform_last(const Tensor& x, FftType kind, ir::DimsRef lengths) {
  Trace& trace = Trace::current();
  const auto last_axes = [&](const Tensor& v) {
    const mlir::Value operand = trace.value_of(v);
    return trace.wrap(trace.builder().fft(operand, kind, lengths.take_back(kMaxAxesAtOnce)));
  };
  if (lengths.size() <= kMaxAxesAtOnce) return last_axes(x);
  const bool is_inverse = kind == FftType::IFFT || kind == FftType::IRFFT;
  const auto other_axes = [&](const Tensor& v) {
    const Dims order = axis_range(v.rank() - lengths.size(), v.rank() - kMaxAxesAtOnce);
    return (is_inverse ? ifftn : fftn)(v, {}, std::vector<int>(order.begin(), order.end()));
  };
  return is_inverse ? last_axes(other_axes(x)) : other_axes(last_axes(x));
}

Tensor transform(const char* name, FftType kind, const Operand& x, const Shape& given,
                 const Axes& axes) {
  return run_array_op(name, x, {given, axes.list()}, [&](Tensor v) {
    if (given.size() > v.rank())
      fail(type_string(v), " has too few axes for the lengths ", describe(given));
    const Dims along = axes.list() || given.empty() ? normalize_axes(axes, v.rank())
                                                    : axis_range(v.rank() - given.size(), v.rank());
    if (along.empty()) fail("needs an axis to transform, and has none of ", type_string(v));
    if (!given.empty() && given.size() != along.size()) fail("needs one length for each axis");
    if (kind == FftType::RFFT && is_complex(v.dtype()))
      fail("needs real numbers, not ", type_string(v));
    const DType dtype = complex_dtype(float_dtype(v.dtype()));
    v = cast(v, kind == FftType::RFFT ? real_dtype(dtype) : dtype);

    Shape lengths;
    for (auto [i, axis] : llvm::enumerate(along)) {
      const bool is_halved = kind == FftType::IRFFT && axis == along.back();
      const int64_t length = lengths.emplace_back(!given.empty() ? given[i]
                                                  : is_halved    ? 2 * (v.dim(axis) - 1)
                                                                 : v.dim(axis));
      if (length < 1) fail("needs a length of 1 or more, not ", length);
      Shape resized = v.shape();
      resized[axis] = length;
      fail_if_error(validate_shape(resized));
      v = resize(v, axis, is_halved ? length / 2 + 1 : length);
    }
    const ir::Dims order = ir::join(axis_range(0, v.rank(), along), along),
                   back = ir::invert_permutation(order);
    v = transform_last(primitive::transpose(v, Dims(order.begin(), order.end())), kind, lengths);
    return primitive::transpose(v, Dims(back.begin(), back.end()));
  });
}

Shape lengths_of(std::optional<Exact<int64_t>> n) { return n ? Shape{*n} : Shape{}; }

Tensor frequencies(const char* name, int64_t n, bool is_half, const Operand& spacing, DType dtype) {
  return run_op(name, {spacing}, {n, dtype}, [&](const Tensor& step) {
    if (n < 1 || !is_float(dtype)) fail("needs a length of 1 or more, and a float dtype");
    const Tensor k = arange(is_half ? n / 2 + 1 : n, i64);
    return astype(is_half ? k : where(2 * k < n, k, k - n), dtype) / (astype(step, dtype) * n);
  });
}

Tensor shift(const char* name, const Operand& x, const Axes& axes, int direction) {
  return run_array_op(name, x, axes.list(), [&](Tensor v) {
    for (const int64_t axis : normalize_axes(axes, v.rank()))
      v = roll(v, direction * (v.dim(axis) / 2), axis);
    return v;
  });
}

}  // namespace

Tensor fft(const Operand& x, std::optional<Exact<int64_t>> n, Exact<int> axis) {
  return transform("fft", FftType::FFT, x, lengths_of(n), int{axis});
}

Tensor ifft(const Operand& x, std::optional<Exact<int64_t>> n, Exact<int> axis) {
  return transform("ifft", FftType::IFFT, x, lengths_of(n), int{axis});
}

Tensor rfft(const Operand& x, std::optional<Exact<int64_t>> n, Exact<int> axis) {
  return transform("rfft", FftType::RFFT, x, lengths_of(n), int{axis});
}

Tensor irfft(const Operand& x, std::optional<Exact<int64_t>> n, Exact<int> axis) {
  return transform("irfft", FftType::IRFFT, x, lengths_of(n), int{axis});
}

Tensor fftn(const Operand& x, const Shape& lengths, const Axes& axes) {
  return transform("fftn", FftType::FFT, x, lengths, axes);
}

Tensor ifftn(const Operand& x, const Shape& lengths, const Axes& axes) {
  return transform("ifftn", FftType::IFFT, x, lengths, axes);
}

Tensor rfftn(const Operand& x, const Shape& lengths, const Axes& axes) {
  return transform("rfftn", FftType::RFFT, x, lengths, axes);
}

Tensor irfftn(const Operand& x, const Shape& lengths, const Axes& axes) {
  return transform("irfftn", FftType::IRFFT, x, lengths, axes);
}

Tensor fftfreq(Exact<int64_t> n, const Operand& spacing, DType dtype) {
  return frequencies("fftfreq", n, /*is_half=*/false, spacing, dtype);
}

Tensor rfftfreq(Exact<int64_t> n, const Operand& spacing, DType dtype) {
  return frequencies("rfftfreq", n, /*is_half=*/true, spacing, dtype);
}

Tensor fftshift(const Operand& x, const Axes& axes) { return shift("fftshift", x, axes, 1); }
Tensor ifftshift(const Operand& x, const Axes& axes) { return shift("ifftshift", x, axes, -1); }

}  // namespace weft::fft
