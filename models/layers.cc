#include "weft/models/layers.h"

#include <cmath>
#include <numbers>

#include "weft/core/ops.h"
#include "weft/core/random.h"
#include "weft/models/internal/support.h"

namespace weft::nn {
namespace {

Tensor widen(const Tensor& x) { return x.dtype() == f64 ? x : astype(x, f32); }

// The sum of four uniform numbers, scaled to a variance of 1.
float bell(uint64_t bits) {
  const auto total = static_cast<int32_t>((bits & 0xffff) + (bits >> 16 & 0xffff) +
                                          (bits >> 32 & 0xffff) + (bits >> 48));
  return static_cast<float>(total - 2 * 0xffff) * (std::numbers::sqrt3_v<float> / 0x10000);
}

}  // namespace

Initializer random_initializer(uint64_t seed) {
  return [seed, made = std::make_shared<uint64_t>()](const Shape& shape, float mean, float stddev) {
    double count = 1;
    for (int64_t size : shape) {
      if (size < 0) fail("a parameter cannot have the negative size ", size);
      count *= size;
    }
    require_memory(2 * count * sizeof(float), "making a parameter");
    std::vector<float> values(count, mean);
    const uint64_t stream = random_bits(seed, (*made)++);
    if (stddev != 0) {
      for (size_t i = 0; i < values.size(); ++i) values[i] += stddev * bell(random_bits(stream, i));
    }
    return tensor(values, shape);
  };
}

Linear init_linear(const Initializer& init, int64_t in, int64_t out, std::optional<double> stddev) {
  return {init({in, out}, 0, stddev.value_or(1 / std::sqrt(in))), init({out}, 0, 0)};
}

Tensor linear(const Linear& layer, const Tensor& x) {
  const DType dtype = is_float(x.dtype()) ? x.dtype() : layer.w.dtype();
  return matmul(x, astype(layer.w, dtype)) + astype(layer.b, dtype);
}

Embedding init_embedding(const Initializer& init, int64_t count, int64_t width, double stddev) {
  return {init({count, width}, 0, stddev)};
}

Tensor embed(const Embedding& layer, const Tensor& ids) { return take(layer.table, ids, 0); }

LayerNorm init_layer_norm(const Initializer& init, int64_t width) {
  return {init({width}, 1, 0), init({width}, 0, 0)};
}

Tensor layer_norm(const LayerNorm& layer, const Tensor& x, double epsilon) {
  const Tensor wide = widen(x);
  const Tensor centred = wide - mean(wide, -1, /*keepdims=*/true);
  const Tensor scale = rsqrt(mean(square(centred), -1, /*keepdims=*/true) + epsilon);
  return astype(centred * scale * layer.gain + layer.bias, x.dtype());
}

Tensor gelu(const Tensor& x, Gelu form) {
  using namespace std::numbers;
  const Tensor wide = widen(x);
  const Tensor rising = form == Gelu::exact
                            ? erf(wide * (1 / sqrt2))
                            : tanh(sqrt2 * inv_sqrtpi * (wide + 0.044715 * (square(wide) * wide)));
  return astype(wide * (0.5 * (1 + rising)), x.dtype());
}

Tensor dropout(const Tensor& x, double rate, const Tensor& key) {
  if (!(rate >= 0 && rate < 1)) fail("dropout: the rate must be in [0, 1), not ", rate);
  if (rate == 0) return x;
  return where(random::bernoulli(key, 1 - rate, x.shape()), x * (1 / (1 - rate)), 0);
}

Tensor causal_mask(int64_t queries, int64_t keys, const std::optional<Tensor>& first_query) {
  const Tensor query = iota({queries, keys}, 0);
  return (first_query ? query + *first_query : query) >= iota({queries, keys}, 1);
}

Tensor attention(const Tensor& queries, const Tensor& keys, const Tensor& values,
                 const std::optional<Tensor>& mask) {
  // Finite, so that a query which sees no key gives no NaN.
  constexpr double kUnseen = -0.7 * std::numeric_limits<float>::max();
  Tensor scores = widen(einsum("bqhd,bkhd->bhqk", queries, keys));
  scores *= 1 / std::sqrt(queries.dim(-1));
  if (mask) scores = where(*mask, scores, kUnseen);
  return einsum("bhqk,bkhd->bqhd", astype(softmax(scores), values.dtype()), values);
}

Tensor cross_entropy(const Tensor& logits, const Tensor& labels) {
  if (logits.rank() == 0 || !is_integer(labels.dtype()) ||
      labels.shape() != Shape(logits.shape().begin(), logits.shape().end() - 1)) {
    fail("cross_entropy: logits ", type_string(logits),
         " need one integer label for each row, not ", type_string(labels));
  }
  // Comparing with an iota keeps the gradient elementwise, where a gather's would be a scatter.
  const Tensor wide = widen(logits);
  const Tensor chosen = iota(logits.shape(), logits.rank() - 1) == expand_dims(labels, -1);
  return logsumexp(wide, -1) - sum(where(chosen, wide, 0), -1);
}

bool is_weight(const std::string& name, const Tensor& /*parameter*/) {
  const std::string field = name.substr(name.rfind('.') + 1);
  return field == "w" || field == "table";
}

}  // namespace weft::nn
