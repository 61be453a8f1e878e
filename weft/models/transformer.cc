#include "weft/models/transformer.h"

#include <cmath>

#include "weft/core/control_flow.h"
#include "weft/core/scope.h"
#include "weft/models/internal/forward.h"

namespace weft::nn {
namespace {

using Attend = std::function<Tensor(const Tensor& q, const Tensor& k, const Tensor& v)>;

void validate(const TransformerConfig& config) {
  if (config.layers < 1 || config.layers > kMaxLayers) {
    refuse("a transformer has 1 to ", kMaxLayers, " layers, not ", config.layers);
  }
  if (config.width < 1 || config.heads < 1 || config.width % config.heads != 0) {
    refuse("a width of ", config.width, " cannot be divided among ", config.heads, " heads");
  }
  if (config.hidden < 1) refuse("the MLP's width must be positive, not ", config.hidden);
}

void check_input(const TransformerConfig& config, const Transformer& params, const Tensor& x) {
  validate(config);
  const int64_t layers = params.stacked ? params.stacked->qkv.w.dim(0) : params.blocks.size();
  if (layers != config.layers) {
    refuse("the parameters have ", layers, " layers, not ", config.layers);
  }
  if (x.rank() != 3 || x.dim(2) != config.width) {
    refuse("expected [batch, length, ", config.width, "], not ", type_string(x));
  }
}

Block init_block(const Initializer& init, const TransformerConfig& config) {
  // GPT-2's 0.02 at its width of 768. Narrow models learn much sooner with larger weights.
  const double stddev = 0.02 * std::sqrt(768.0 / config.width);
  // All residual branches together add about as much variance as one would.
  const double residual = stddev / std::sqrt(2 * config.layers);
  return {.attention_norm = init_layer_norm(init, config.width),
          .qkv = init_linear(init, config.width, 3 * config.width, stddev),
          .out = init_linear(init, config.width, config.width, residual),
          .mlp_norm = init_layer_norm(init, config.width),
          .up = init_linear(init, config.width, config.hidden, stddev),
          .down = init_linear(init, config.hidden, config.width, residual)};
}

Tensor self_attention(const TransformerConfig& config, const Block& block, const Tensor& x,
                      const Attend& attend) {
  const Scope scope("attention");
  const Tensor fused = linear(block.qkv, layer_norm(block.attention_norm, x, config.norm_epsilon));
  const Shape split{x.dim(0), x.dim(1), 3, config.heads, config.width / config.heads};
  const std::vector<Tensor> qkv = unstack(reshape(fused, split), 2);  // 3 x [B, T, H, D]
  return linear(block.out, reshape(attend(qkv[0], qkv[1], qkv[2]), x.shape()));
}

Tensor mlp(const TransformerConfig& config, const Block& block, const Tensor& x) {
  const Scope scope("mlp");
  const Tensor hidden = linear(block.up, layer_norm(block.mlp_norm, x, config.norm_epsilon));
  return linear(block.down, gelu(hidden, config.activation));
}

Tensor apply_block(const TransformerConfig& config, const Block& block, Tensor x,
                   const Attend& attend, const ForwardOptions& options) {
  x += drop(self_attention(config, block, x, attend), fork(options, 0));
  return x + drop(mlp(config, block, x), fork(options, 1));
}

}  // namespace

Transformer init_transformer(const Initializer& init, const TransformerConfig& config) {
  validate(config);
  Transformer params;
  if (config.scan) {
    const auto for_every_layer = [&](Shape shape, double mean, double stddev) {
      shape.insert(shape.begin(), config.layers);
      return init(shape, mean, stddev);
    };
    params.stacked = init_block(for_every_layer, config);
  } else {
    for (int i = 0; i < config.layers; ++i) params.blocks.push_back(init_block(init, config));
  }
  return params;
}

Transformer with_scan(Transformer params, bool scan) {
  if (scan == params.stacked.has_value()) return params;
  Transformer result;
  if (scan) {
    std::map<std::string, std::vector<Tensor>> layers;
    for (const Block& block : std::as_const(params.blocks)) {
      for_each_leaf(block, [&](const auto& name, auto& leaf) { layers[name].push_back(leaf); });
    }
    for_each_leaf(result.stacked.emplace(),
                  [&](const std::string& name, Tensor& leaf) { leaf = stack(layers[name]); });
  } else {
    for (int32_t i = 0; i < params.stacked->qkv.w.dim(0); ++i) {
      // An index in a tensor lets all layers share their programs.
      const Tensor index = tensor({i}, {});
      result.blocks.push_back(tree_map([&](const Tensor& x) { return x[index]; }, *params.stacked));
    }
  }
  return result;
}

Tensor transformer(const TransformerConfig& config, const Transformer& params, const Operand& input,
                   const std::optional<Tensor>& mask, const ForwardOptions& options) {
  const CallSite site("transformer", input.where());
  const Tensor x = input.value();
  check_input(config, params, x);
  const Attend attend = [&](auto& q, auto& k, auto& v) { return attention(q, k, v, mask); };
  Tensor y =
      drop(astype(x, options.compute_dtype.value_or(x.dtype())), fork(options, config.layers));
  if (params.stacked) {
    const CallSite& outer = *CallSite::current();
    const auto body = [&](const Tensor& carry, const std::pair<Block, Tensor>& layer) {
      const CallSite again(outer.name(), outer.where());  // scan takes its body for the user's.
      const Scope scope("block");
      const auto& [block, index] = layer;
      return std::pair(apply_block(config, block, carry, attend, fork(options, index)), None());
    };
    return scan(body, y, std::pair(*params.stacked, arange(config.layers))).first;
  }
  for (int i = 0; i < config.layers; ++i) {
    const Scope scope(absl::StrCat("block", i));
    y = apply_block(config, params.blocks[i], y, attend, fork(options, i));
  }
  return y;
}

KeyValueCache init_cache(const TransformerConfig& config, Exact<int64_t> batch,
                         Exact<int64_t> capacity, DType dtype) {
  validate(config);
  return init_cache(config.layers, {batch, capacity, config.heads, config.width / config.heads},
                    dtype);
}

Tensor transformer(const TransformerConfig& config, const Transformer& params, const Operand& input,
                   KeyValueCache& cache, const Tensor& position) {
  const CallSite site("transformer", input.where());
  const Tensor x = input.value();
  check_input(config, params, x);
  if (params.stacked) refuse("a cache needs the layers apart: call with_scan(..., false)");
  if (cache.keys.size() != config.layers || cache.values.size() != config.layers) {
    refuse("the cache has ", cache.keys.size(), " layers, not ", config.layers);
  }
  Tensor y = x;
  for (int i = 0; i < config.layers; ++i) {
    const Scope scope(absl::StrCat("block", i));
    const auto attend = [&](const Tensor& q, const Tensor& k, const Tensor& v) {
      return attention(q, k, v, cache, i, position);
    };
    y = apply_block(config, params.blocks[i], y, attend, {});
  }
  return y;
}

}  // namespace weft::nn
