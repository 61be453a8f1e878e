// Attention, its cache, and rotary positions.

#pragma once

#include "weft/core/tree.h"

namespace weft::nn {

// [queries, keys]: whether the query at position `first_query` + i may see the key at position j.
Tensor causal_mask(Exact<int64_t> queries, Exact<int64_t> keys,
                   const std::optional<Tensor>& first_query = {},
                   SourceLocation where = SourceLocation::current());

// Scaled dot-product attention on [batch, length, heads, head width]. `mask` is true, or the
// integer 1, where a key is seen. `bias` has floats that are added to the scores, as an additive
// mask has. Both broadcast to [batch, heads, queries, keys]. Keys and values may have fewer heads,
// each of which then serves a run of the queries' heads.
Tensor attention(const Operand& queries, const Tensor& keys, const Tensor& values,
                 const std::optional<Tensor>& mask = {}, const std::optional<Tensor>& bias = {});

// Every layer's keys and values, each [batch, capacity, heads, head width].
struct KeyValueCache {
  std::vector<Tensor> keys, values;
  WEFT_FIELDS(keys, values);
};
KeyValueCache init_cache(Exact<int64_t> layers, const Shape& shape, DType dtype = f32);

// Writes the keys and values into one layer of the cache, from `position` on, and attends causally
// to all that it then holds. That costs what has been written, not the capacity. `position` is a
// scalar, from which they must fit, or one for each text of the batch, of which the rest is
// dropped.
Tensor attention(const Operand& queries, const Tensor& keys, const Tensor& values,
                 KeyValueCache& cache, Exact<int64_t> layer, const Tensor& position);

// [1, length] for a scalar, and otherwise [batch, length].
Tensor positions_from(const Operand& position, Exact<int64_t> length);

struct RotaryOptions {
  double base = 10'000;
  double factor = 1;  // By which the rotations are slowed.
  // Llama 3 leaves alone those that turn more than `fast_turns` times in its original context, and
  // slows fully only those that turn less than `slow_turns` times. At 0, all are slowed.
  int64_t original_context = 0;
  double slow_turns = 1, fast_turns = 4;
};
struct Rotation {
  Tensor cos, sin;  // [positions..., head width / 2]
  WEFT_FIELDS(cos, sin);
};
// For positions [length] or [batch, length]. All layers can share it.
Rotation rotation(const Operand& positions, Exact<int64_t> head_width,
                  const RotaryOptions& options = {});
// Rotates each feature in the first half of x[batch, length, heads, head width] with its partner in
// the second, as transformers does.
Tensor rotate(const Rotation& rotation, const Operand& x);

}  // namespace weft::nn
