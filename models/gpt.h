// GPT-2: a causal transformer with learned positions, whose output layer is its token embedding.

#ifndef WEFT_MODELS_GPT_H_
#define WEFT_MODELS_GPT_H_

#include "weft/models/transformer.h"

namespace weft::models {

// By default GPT-2 124M.
struct GptConfig {
  int64_t vocabulary = 50257;
  int64_t context = 1024;
  nn::TransformerConfig transformer = {
      .layers = 12, .width = 768, .heads = 12, .hidden = 3072, .activation = nn::Gelu::tanh};
};

struct GptParams {
  nn::Embedding tokens, positions;
  nn::Transformer transformer;
  nn::LayerNorm norm;
  WEFT_FIELDS(tokens, positions, transformer, norm);
};

GptParams init_gpt(const nn::Initializer& init, const GptConfig& config);

// Tokens [batch, length] -> the logits of each one's successor, [batch, length, vocabulary].
Tensor gpt(const GptConfig& config, const GptParams& params, const Tensor& tokens,
           const nn::ForwardOptions& options = {});

// Appends tokens [batch, length] to the cache at `position`, and returns the logits that follow
// the one at index `last` of them, [batch, vocabulary]. Those after `last` may be padding.
Tensor gpt(const GptConfig& config, const GptParams& params, const Tensor& tokens,
           nn::KeyValueCache& cache, const Tensor& position, const Tensor& last);

}  // namespace weft::models

#endif  // WEFT_MODELS_GPT_H_
