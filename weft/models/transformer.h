// The stack of pre-norm blocks that GPT-2 and ViT share.

#pragma once

#include "weft/models/layers.h"

namespace weft::nn {

struct TransformerConfig {
  int64_t layers = 0;
  int64_t width = 0;
  int64_t heads = 0;
  int64_t hidden = 0;  // The width inside each MLP.
  Gelu activation = Gelu::exact;
  double norm_epsilon = 1e-5;
  // One loop over stacked parameters, which compiles sooner than a copy of the block per layer.
  bool scan = false;
};

struct Block {
  LayerNorm attention_norm;
  Linear qkv, out;
  LayerNorm mlp_norm;
  Linear up, down;
  WEFT_FIELDS(attention_norm, qkv, out, mlp_norm, up, down);
};

// Holds one of the two, as the configuration's `scan` says.
struct Transformer {
  std::vector<Block> blocks;
  std::optional<Block> stacked;  // Each leaf has the layer as its first axis.
  WEFT_FIELDS(blocks, stacked);
};

struct ForwardOptions {
  std::optional<DType> compute_dtype = {};  // By default the parameters'.
  double dropout = 0;                       // On the input and on each residual branch.
  Tensor key = {};                          // Needed for dropout.
};

Transformer init_transformer(const Initializer& init, const TransformerConfig& config);

// The same weights, stacked or apart.
[[nodiscard]] Transformer with_scan(Transformer params, bool scan);

// [batch, length, width] -> the same. `mask` is as for attention().
Tensor transformer(const TransformerConfig& config, const Transformer& params, const Operand& x,
                   const std::optional<Tensor>& mask, const ForwardOptions& options = {});

KeyValueCache init_cache(const TransformerConfig& config, Exact<int64_t> batch,
                         Exact<int64_t> capacity, DType dtype = f32);

// Runs the causal transformer on the positions from `position` on, which is as for attention() with
// a cache. The layers must be apart.
Tensor transformer(const TransformerConfig& config, const Transformer& params, const Operand& x,
                   KeyValueCache& cache, const Tensor& position);

}  // namespace weft::nn
