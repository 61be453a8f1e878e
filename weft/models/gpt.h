// GPT-2: a causal transformer with learned positions.

#pragma once

#include "weft/models/transformer.h"

namespace weft::models {

// By default GPT-2 124M.
struct GptConfig {
  int64_t vocabulary = 50257;
  int64_t context = 1024;
  nn::TransformerConfig transformer = {
      .layers = 12, .width = 768, .heads = 12, .hidden = 3072, .activation = nn::Gelu::tanh};
  bool tied_head = true;  // Whether the token embedding is also the output layer.
};

struct GptParams {
  nn::Embedding tokens, positions;
  nn::Transformer transformer;
  nn::LayerNorm norm;
  std::optional<nn::Embedding> head = {};  // Unless it is tied.
  WEFT_FIELDS(tokens, positions, transformer, norm, head);
};

GptParams init_gpt(const nn::Initializer& init, const GptConfig& config);

// Tokens [batch, length] -> the logits of each one's successor, [batch, length, vocabulary].
Tensor gpt(const GptConfig& config, const GptParams& params, const Operand& tokens,
           const nn::ForwardOptions& options = {});

// Appends tokens [batch, length] to the cache at `position`, and returns the logits that follow
// the one at index `last` of them, [batch, vocabulary]. Those after `last` may be padding. Both
// are scalars, or have one element for each text.
Tensor gpt(const GptConfig& config, const GptParams& params, const Operand& tokens,
           nn::KeyValueCache& cache, const Tensor& position, const Tensor& last);

}  // namespace weft::models
