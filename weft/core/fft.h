// Discrete Fourier transforms of any length, with NumPy's names and scaling.

#pragma once

#include "weft/core/ops.h"

namespace weft::fft {

// With `n`, the signal is first cut to that length or padded with zeros.
Tensor fft(const Operand& x, std::optional<Exact<int64_t>> n = {}, Exact<int> axis = -1);
Tensor ifft(const Operand& x, std::optional<Exact<int64_t>> n = {}, Exact<int> axis = -1);
// Of a real signal: the n / 2 + 1 frequencies from zero up. On the way back, n is by default even.
Tensor rfft(const Operand& x, std::optional<Exact<int64_t>> n = {}, Exact<int> axis = -1);
Tensor irfft(const Operand& x, std::optional<Exact<int64_t>> n = {}, Exact<int> axis = -1);

// The same over several axes: by default the last of `lengths`, or with none of those, all. The
// last of the axes is the real one.
Tensor fftn(const Operand& x, const Shape& lengths = {}, const Axes& axes = {});
Tensor ifftn(const Operand& x, const Shape& lengths = {}, const Axes& axes = {});
Tensor rfftn(const Operand& x, const Shape& lengths = {}, const Axes& axes = {});
Tensor irfftn(const Operand& x, const Shape& lengths = {}, const Axes& axes = {});
inline Tensor fft2(const Operand& x, const Shape& lengths = {}) {
  return fftn(x, lengths, {-2, -1});
}
inline Tensor ifft2(const Operand& x, const Shape& lengths = {}) {
  return ifftn(x, lengths, {-2, -1});
}
inline Tensor rfft2(const Operand& x, const Shape& lengths = {}) {
  return rfftn(x, lengths, {-2, -1});
}
inline Tensor irfft2(const Operand& x, const Shape& lengths = {}) {
  return irfftn(x, lengths, {-2, -1});
}

// The frequency of each result, for samples that are `spacing` apart.
Tensor fftfreq(Exact<int64_t> n, const Operand& spacing = 1.0, DType dtype = f32);
Tensor rfftfreq(Exact<int64_t> n, const Operand& spacing = 1.0, DType dtype = f32);
// Moves the frequency zero to the middle, and back.
Tensor fftshift(const Operand& x, const Axes& axes = {});
Tensor ifftshift(const Operand& x, const Axes& axes = {});

}  // namespace weft::fft
