#include "weft/models/gpt.h"

#include "weft/core/scope.h"
#include "weft/models/internal/forward.h"

namespace weft::models {
namespace {

// [B, T] -> [B, T, width]
Tensor embed_tokens(const GptConfig& config, const GptParams& params, const Tensor& tokens,
                    const std::optional<Tensor>& position) {
  nn::check_tokens(tokens, config.context, params.tokens);
  const Scope scope("embedding");
  const int64_t length = tokens.dim(1);
  const Tensor& table = params.positions.table;
  return nn::embed(params.tokens, tokens) +
         (position ? take(table, nn::positions_from(*position, length))
                   : slice(table, 0, 0, length));
}

// [..., width] -> [..., vocabulary]
Tensor logits_of(const GptConfig& config, const GptParams& params, const Tensor& x) {
  const Scope scope("head");
  const nn::Embedding& head = params.head ? *params.head : params.tokens;
  return einsum(x.rank() == 3 ? "btw,vw->btv" : "bw,vw->bv",
                nn::layer_norm(params.norm, x, config.transformer.norm_epsilon),
                astype(head.table, x.dtype()));
}

}  // namespace

GptParams init_gpt(const nn::Initializer& init, const GptConfig& config) {
  if (config.vocabulary < 1 || config.context < 1) {
    refuse("a GPT needs a positive vocabulary and context, not ", config.vocabulary, " and ",
           config.context);
  }
  const int64_t width = config.transformer.width;
  GptParams params{.tokens = nn::init_embedding(init, config.vocabulary, width),
                   .positions = nn::init_embedding(init, config.context, width),
                   .transformer = nn::init_transformer(init, config.transformer),
                   .norm = nn::init_layer_norm(init, width)};
  if (!config.tied_head) params.head = nn::init_embedding(init, config.vocabulary, width);
  return params;
}

Tensor gpt(const GptConfig& config, const GptParams& params, const Operand& tokens,
           const nn::ForwardOptions& options) {
  const CallSite site("gpt", tokens.where());
  const Tensor x = embed_tokens(config, params, tokens.value(), {});
  const Tensor mask = nn::causal_mask(x.dim(1), x.dim(1));
  return logits_of(config, params,
                   nn::transformer(config.transformer, params.transformer, x, mask, options));
}

Tensor gpt(const GptConfig& config, const GptParams& params, const Operand& tokens,
           nn::KeyValueCache& cache, const Tensor& position, const Tensor& last) {
  const CallSite site("gpt", tokens.where());
  Tensor x = embed_tokens(config, params, tokens.value(), position);
  x = nn::transformer(config.transformer, params.transformer, x, cache, position);
  return logits_of(config, params, nn::row_at(x, last));
}

}  // namespace weft::models
