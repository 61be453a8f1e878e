#include "weft/models/llama.h"

#include <algorithm>
#include <cmath>

#include "weft/core/scope.h"
#include "weft/models/internal/forward.h"

namespace weft::models {
namespace {

using Attend = std::function<Tensor(int layer, const Tensor& q, const Tensor& k, const Tensor& v)>;

void validate(const LlamaConfig& config) {
  if (config.layers < 1 || config.layers > nn::kMaxLayers)
    refuse("a decoder has 1 to ", nn::kMaxLayers, " layers, not ", config.layers);
  if (std::min({config.vocabulary, config.context, config.width, config.heads, config.hidden}) < 1)
    refuse("a decoder's sizes must be positive");
  if (config.key_value_heads < 1 || config.heads % config.key_value_heads != 0)
    refuse(config.heads, " heads of queries cannot share ", config.key_value_heads, " of keys");
  if (config.head_width < 2 || config.head_width % 2 != 0)
    refuse("the head width must be even, not ", config.head_width);
}

LlamaBlock init_block(const nn::Initializer& init, const LlamaConfig& config) {
  const auto projection = [&](int64_t in, int64_t out, bool has_bias, double gain = 1) {
    nn::Projection layer{init({out, in}, 0, gain / std::sqrt(in))};
    if (has_bias) layer.b = init({out}, 0, 0);
    return layer;
  };
  const auto head_norm = [&]() -> std::optional<nn::RmsNorm> {
    if (config.family != LlamaFamily::qwen3) return std::nullopt;
    return nn::init_rms_norm(init, config.head_width);
  };
  const int64_t width = config.width, queries = config.heads * config.head_width,
                keys = config.key_value_heads * config.head_width;
  const bool qkv_bias = config.attention_bias || config.family == LlamaFamily::qwen2;
  // All residual branches together add about as much variance as one would.
  const double residual = 1 / std::sqrt(2 * config.layers);
  return {.attention_norm = nn::init_rms_norm(init, width),
          .query = projection(width, queries, qkv_bias),
          .key = projection(width, keys, qkv_bias),
          .value = projection(width, keys, qkv_bias),
          .out = projection(queries, width, config.attention_bias, residual),
          .query_norm = head_norm(),
          .key_norm = head_norm(),
          .mlp_norm = nn::init_rms_norm(init, width),
          .gate = projection(width, config.hidden, config.mlp_bias),
          .up = projection(width, config.hidden, config.mlp_bias),
          .down = projection(config.hidden, width, config.mlp_bias, residual)};
}

class Decoder {
 public:
  Decoder(const LlamaConfig& config, const LlamaParams& params) : config_(config), params_(params) {
    validate(config);
    if (std::ssize(params.blocks) != config.layers)
      refuse("the parameters have ", params.blocks.size(), " layers, not ", config.layers);
  }

  // [batch, length] -> [batch, length, width]
  Tensor run(const Tensor& tokens, const Operand& position, const Attend& attend,
             const nn::ForwardOptions& options) const {
    nn::check_tokens(tokens, config_.context, params_.tokens);
    const nn::Rotation rotation = nn::rotation(nn::positions_from(position, tokens.dim(1)),
                                               config_.head_width, config_.rotary);
    Tensor x = drop(embed(tokens, options), fork(options, config_.layers));
    for (int i = 0; i < config_.layers; ++i) {
      const Scope scope(absl::StrCat("block", i));
      x += drop(self_attention(i, x, rotation, attend), fork(fork(options, i), 0));
      x += drop(mlp(params_.blocks[i], x), fork(fork(options, i), 1));
    }
    return x;
  }

  // [..., width] -> [..., vocabulary]
  Tensor logits_of(const Tensor& x) const {
    const Scope scope("head");
    return nn::project({params_.head.value_or(params_.tokens).table}, norm(params_.norm, x));
  }

 private:
  Tensor norm(const nn::RmsNorm& layer, const Tensor& x) const {
    return rms_norm(layer, x, config_.norm_epsilon);
  }

  Tensor embed(const Tensor& tokens, const nn::ForwardOptions& options) const {
    const Scope scope("embedding");
    const Tensor x = nn::embed(params_.tokens, tokens);
    return astype(x, options.compute_dtype.value_or(x.dtype()));
  }

  Tensor self_attention(int layer, const Tensor& input, const nn::Rotation& rotation,
                        const Attend& attend) const {
    const Scope scope("attention");
    const LlamaBlock& block = params_.blocks[layer];
    const Tensor x = norm(block.attention_norm, input);
    const auto heads = [&](const nn::Projection& projection,
                           const std::optional<nn::RmsNorm>& head_norm) {
      const Tensor y =
          reshape(project(projection, x), {x.dim(0), x.dim(1), -1, config_.head_width});
      return head_norm ? norm(*head_norm, y) : y;
    };
    const Tensor queries = rotate(rotation, heads(block.query, block.query_norm));
    const Tensor keys = rotate(rotation, heads(block.key, block.key_norm));
    return project(block.out, flatten(attend(layer, queries, keys, heads(block.value, {})), 2));
  }

  Tensor mlp(const LlamaBlock& block, const Tensor& input) const {
    const Scope scope("mlp");
    const Tensor x = norm(block.mlp_norm, input), gate = nn::silu(project(block.gate, x));
    return project(block.down, gate * project(block.up, x));
  }

  const LlamaConfig& config_;
  const LlamaParams& params_;
};

}  // namespace

LlamaParams init_llama(const nn::Initializer& init, const LlamaConfig& config) {
  validate(config);
  LlamaParams params{.tokens = nn::init_embedding(init, config.vocabulary, config.width)};
  for (int i = 0; i < config.layers; ++i) params.blocks.push_back(init_block(init, config));
  params.norm = nn::init_rms_norm(init, config.width);
  if (!config.tied_head) params.head = nn::init_embedding(init, config.vocabulary, config.width);
  return params;
}

nn::KeyValueCache init_cache(const LlamaConfig& config, Exact<int64_t> batch,
                             Exact<int64_t> capacity, DType dtype) {
  validate(config);
  return nn::init_cache(config.layers, {batch, capacity, config.key_value_heads, config.head_width},
                        dtype);
}

Tensor llama(const LlamaConfig& config, const LlamaParams& params, const Operand& tokens,
             const nn::ForwardOptions& options) {
  const CallSite site("llama", tokens.where());
  const Decoder decoder(config, params);
  const auto attend = [](int, const Tensor& q, const Tensor& k, const Tensor& v) {
    return nn::attention(q, k, v, nn::causal_mask(q.dim(1), k.dim(1)));
  };
  return decoder.logits_of(decoder.run(tokens.value(), 0, attend, options));
}

Tensor llama(const LlamaConfig& config, const LlamaParams& params, const Operand& tokens,
             nn::KeyValueCache& cache, const Tensor& position, const Tensor& last) {
  const CallSite site("llama", tokens.where());
  const Decoder decoder(config, params);
  const auto attend = [&](int layer, const Tensor& q, const Tensor& k, const Tensor& v) {
    return attention(q, k, v, cache, layer, position);
  };
  return decoder.logits_of(nn::row_at(decoder.run(tokens.value(), position, attend, {}), last));
}

}  // namespace weft::models
