// Counter-based random numbers (Threefry-2x32). A key is a u32[2] tensor, and the same key always
// gives the same numbers: split it, or fold a counter into it, for new ones.

#pragma once

#include <utility>

#include "weft/core/tensor.h"

namespace weft::random {

Tensor key(Exact<uint64_t> seed);
[[nodiscard]] std::pair<Tensor, Tensor> split(const Operand& key);
// u32[count, 2]: index it, or scan or vmap over it.
Tensor split(const Operand& key, Exact<int64_t> count);
Tensor fold_in(const Operand& key, const Operand& counter);

Tensor bits(const Operand& key, const Shape& shape, DType dtype = u32);
// In [low, high).
Tensor uniform(const Operand& key, const Shape& shape, DType dtype = f32, const Operand& low = 0,
               const Operand& high = 1);
Tensor normal(const Operand& key, const Shape& shape, DType dtype = f32);
Tensor truncated_normal(const Operand& key, const Operand& low, const Operand& high,
                        const Shape& shape, DType dtype = f32);
Tensor gumbel(const Operand& key, const Shape& shape, DType dtype = f32);
// True with the given probability.
Tensor bernoulli(const Operand& key, const Operand& probability, const Shape& shape);
// i32 in [low, high).
Tensor randint(const Operand& key, const Shape& shape, const Operand& low, const Operand& high);
// i32 indices along `axis`, drawn with the probabilities softmax(logits).
Tensor categorical(const Operand& key, const Operand& logits, Exact<int> axis = -1);
// arange(count), shuffled.
Tensor permutation(const Operand& key, Exact<int64_t> count);

}  // namespace weft::random
