// What reductions over axes and over windows share.

#pragma once

#include "weft/core/internal/primitives.h"

namespace weft::detail {

// The ends of a dtype's range: the identities of maximum and of minimum.
Tensor lowest(DType dtype);
Tensor highest(DType dtype);

// Runs `body` on x in the dtype that sums accumulate in: f32 for 16-bit floats, which get their
// own dtype back, and 32 bits for narrower integers.
Tensor accumulating(const Tensor& x, absl::FunctionRef<Tensor(const Tensor&)> body);

// x in 64 bits, if it has bools or narrow integers of which `count` could overflow 32.
Tensor with_room_to_sum(const Tensor& x, int64_t count);

// A reducer's body of one IR op.
inline auto combiner(const char* op_name) {
  return [op_name](const Tensors& pair) { return Tensors{primitive::elementwise(op_name, pair)}; };
}

}  // namespace weft::detail
