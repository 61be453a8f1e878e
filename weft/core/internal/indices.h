// What the ops that take indices share.

#pragma once

#include "weft/core/internal/op.h"

namespace weft::detail {

// The index in a signed dtype of at least 32 bits, with negative values counted from the end.
Tensor wrap_index(const Tensor& index, int64_t size);

// An update may not change x's dtype, so it may not lose its fraction on the way in.
Tensor cast_update(const Tensor& update, const Tensor& x);

}  // namespace weft::detail
