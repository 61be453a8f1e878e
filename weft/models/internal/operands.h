// What layers do to their arguments.

#pragma once

#include <cmath>

#include "weft/core/control_flow.h"
#include "weft/core/ops.h"

namespace weft::nn {

inline Tensor widen(const Tensor& x) { return x.dtype() == f64 ? x : astype(x, f32); }

// In a signed dtype that holds any size of a table, and kIgnoredLabel.
inline Tensor signed_indices(const Tensor& indices) {
  return astype(indices, size_of(indices.dtype()) == 8 || indices.dtype() == u32 ? i64 : i32);
}

// A factor of 1 where an index is valid. An exported program has no checks, so elsewhere it is NaN,
// which reaches both the result and the gradient.
inline Tensor require_valid(const Tensor& is_valid, const std::string& message) {
  check_that(is_valid, message);
  return where(is_valid, 1.0, NAN);
}

// Runs `body` on the input in at least f32. A float gets its own dtype back.
template <typename Body>
Tensor in_wide_floats(const char* name, const Operand& input, const Body& body) {
  const CallSite site(name, input.where());
  const Tensor x = input.value(), y = body(widen(x));
  return is_float(x.dtype()) && !x.is_weak() ? astype(y, x.dtype()) : y;
}

}  // namespace weft::nn
