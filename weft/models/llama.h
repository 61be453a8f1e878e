// The decoder of Llama, Qwen2 and Qwen3: RMS norms, rotary positions, grouped heads and gated MLPs.

#pragma once

#include "weft/models/transformer.h"

namespace weft::models {

// Qwen2 adds biases to its queries, keys and values. Qwen3 normalises each head of the first two.
enum class LlamaFamily : uint8_t { llama, qwen2, qwen3 };

// By default SmolLM2-135M.
struct LlamaConfig {
  LlamaFamily family = LlamaFamily::llama;
  int64_t vocabulary = 49152;
  int64_t context = 8192;
  int64_t layers = 30;
  int64_t width = 576;
  int64_t heads = 9;
  int64_t key_value_heads = 3;
  int64_t head_width = 64;
  int64_t hidden = 1536;  // The width inside each MLP.
  double norm_epsilon = 1e-5;
  nn::RotaryOptions rotary = {.base = 100'000};
  bool attention_bias = false, mlp_bias = false;  // In all of their projections.
  bool tied_head = true;  // Whether the token embedding is also the output layer.
};

struct LlamaBlock {
  nn::RmsNorm attention_norm;
  nn::Projection query, key, value, out;
  std::optional<nn::RmsNorm> query_norm, key_norm;
  nn::RmsNorm mlp_norm;
  nn::Projection gate, up, down;
  WEFT_FIELDS(attention_norm, query, key, value, out, query_norm, key_norm, mlp_norm, gate, up,
              down);
};

struct LlamaParams {
  nn::Embedding tokens;
  std::vector<LlamaBlock> blocks;
  nn::RmsNorm norm;
  std::optional<nn::Embedding> head = {};  // Unless it is tied.
  WEFT_FIELDS(tokens, blocks, norm, head);
};

LlamaParams init_llama(const nn::Initializer& init, const LlamaConfig& config);

nn::KeyValueCache init_cache(const LlamaConfig& config, Exact<int64_t> batch,
                             Exact<int64_t> capacity, DType dtype = f32);

// Both are as for gpt().
Tensor llama(const LlamaConfig& config, const LlamaParams& params, const Operand& tokens,
             const nn::ForwardOptions& options = {});
Tensor llama(const LlamaConfig& config, const LlamaParams& params, const Operand& tokens,
             nn::KeyValueCache& cache, const Tensor& position, const Tensor& last);

}  // namespace weft::models
