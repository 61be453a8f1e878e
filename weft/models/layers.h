// Layers: a tree of parameters, a function that makes it, and a function that applies it.
//
// A layer computes in its input's dtype, whatever its parameters have: bf16 activations with f32
// parameters are mixed precision. Normalisation, softmax and the loss always use at least f32.

#pragma once

#include <functional>

#include "weft/core/tree.h"

namespace weft::nn {

// Makes one parameter, with the given mean and standard deviation.
using Initializer = std::function<Tensor(const Shape& shape, double mean, double stddev)>;

// Draws f32 values from a bell curve that ends at 3.5 standard deviations. It compiles nothing, and
// a seed gives the same bits on every machine and runtime. Copies share one stream.
Initializer random_initializer(uint64_t seed);

struct Linear {
  Tensor w, b;  // [in, out], [out]
  WEFT_FIELDS(w, b);
};
// `stddev` is 1 / sqrt(in) by default.
Linear init_linear(const Initializer& init, Exact<int64_t> in, Exact<int64_t> out,
                   std::optional<double> stddev = {});
Tensor linear(const Linear& layer, const Operand& x);  // [..., in] -> [..., out]

struct Embedding {
  Tensor table;  // [count, width]
  WEFT_FIELDS(table);
};
Embedding init_embedding(const Initializer& init, Exact<int64_t> count, Exact<int64_t> width,
                         double stddev = 0.02);
// [...] -> [..., width]. An id outside [0, count) makes the call throw.
Tensor embed(const Embedding& layer, const Operand& ids);

struct LayerNorm {
  Tensor gain, bias;  // [width]
  WEFT_FIELDS(gain, bias);
};
LayerNorm init_layer_norm(const Initializer& init, Exact<int64_t> width);
Tensor layer_norm(const LayerNorm& layer, const Operand& x, double epsilon = 1e-5);

enum class Gelu { exact, tanh };
Tensor gelu(const Operand& x, Gelu form = Gelu::exact);

// Zeroes each element with probability `rate`, and scales the rest up. At rate 0 it needs no key.
Tensor dropout(const Operand& x, double rate, const Tensor& key);

// [queries, keys]: whether the query at position `first_query` + i may see the key at position j.
Tensor causal_mask(Exact<int64_t> queries, Exact<int64_t> keys,
                   const std::optional<Tensor>& first_query = {},
                   SourceLocation where = SourceLocation::current());

// Scaled dot-product attention on [batch, length, heads, head width]. `mask` is true, or the
// integer 1, where a key is seen. `bias` has floats that are added to the scores, as an additive
// mask has. Both broadcast to [batch, heads, queries, keys].
Tensor attention(const Operand& queries, const Tensor& keys, const Tensor& values,
                 const std::optional<Tensor>& mask = {}, const std::optional<Tensor>& bias = {});

// The label of a position that has no loss, as in PyTorch.
inline constexpr int kIgnoredLabel = -100;

// The loss of each example: logits [..., classes] and integer labels [...] give [...]. It is 0 for
// kIgnoredLabel. Any other label outside [0, classes) makes the call throw.
Tensor cross_entropy(const Operand& logits, const Tensor& labels);
// Its mean over the examples that are not ignored; 0 if all are.
Tensor mean_cross_entropy(const Operand& logits, const Tensor& labels);

// A decay mask for the optimizers: matrices, kernels and embedding tables, under any name, but no
// biases, class tokens or parameters of a normalisation.
bool is_weight(const std::string& name, const Tensor& parameter);

}  // namespace weft::nn
