#include "weft/models/internal/llama_config.h"

namespace weft::models {
namespace {

// In the order of LlamaFamily, with transformers' defaults.
struct Family {
  const char *type, *architecture;
  int64_t vocabulary, context, hidden;
};
constexpr Family kFamilies[] = {{"llama", "LlamaForCausalLM", 32000, 2048, 11008},
                                {"qwen2", "Qwen2ForCausalLM", 151936, 32768, 22016},
                                {"qwen3", "Qwen3ForCausalLM", 151936, 32768, 22016}};

double positive_number(const Json& json, const std::string& key,
                       std::optional<double> otherwise = {}) {
  const Json& value = member(json, key);
  if (value.is_null() && otherwise) return *otherwise;
  if (!value.is_number() || value <= 0)
    fail("the config's \"", key, "\" must be a positive number, not ", value.dump());
  return value;
}

// Version 5 of transformers keeps in "rope_parameters" what was "rope_scaling" and "rope_theta".
nn::RotaryOptions read_rotary(const Json& json, int64_t context) {
  const char* key = member(json, "rope_scaling").empty() ? "rope_parameters" : "rope_scaling";
  const Json& rope = member(json, key);
  for (const Json* place : {&json, &rope}) require_setting(*place, "partial_rotary_factor", 1);
  require_setting(json, "rope_interleaved", false);
  nn::RotaryOptions options{
      .base = positive_number(rope, "rope_theta", positive_number(json, "rope_theta", 10'000))};
  const Json& type = member(rope, member(rope, "rope_type").is_null() ? "type" : "rope_type");
  if (!rope.is_null() && !rope.is_object()) refuse_setting(key, rope);
  if (type.is_null() || type == "default") return options;
  if (type != "linear" && type != "llama3") refuse_setting(absl::StrCat(key, ".rope_type"), type);
  options.factor = positive_number(rope, "factor");
  if (type == "linear") return options;
  options.original_context = context;
  for (const Json* place : {&rope, &json})
    read_size(*place, "original_max_position_embeddings", options.original_context);
  options.slow_turns = positive_number(rope, "low_freq_factor");
  options.fast_turns = positive_number(rope, "high_freq_factor");
  if (options.fast_turns <= options.slow_turns) refuse_setting(key, rope);
  return options;
}

Json write_scaling(const nn::RotaryOptions& options) {
  if (options.factor == 1) return {};
  if (options.original_context == 0) return {{"rope_type", "linear"}, {"factor", options.factor}};
  return {{"rope_type", "llama3"},
          {"factor", options.factor},
          {"original_max_position_embeddings", options.original_context},
          {"low_freq_factor", options.slow_turns},
          {"high_freq_factor", options.fast_turns}};
}

}  // namespace

std::optional<LlamaFamily> llama_family_of(const Json& json) {
  for (size_t i = 0; i < std::size(kFamilies); ++i) {
    if (member(json, "model_type") == kFamilies[i].type) return static_cast<LlamaFamily>(i);
  }
  return std::nullopt;
}

LlamaConfig read_llama_config(const Json& json) {
  const LlamaFamily family = llama_family_of(json).value();
  const Family& usual = kFamilies[static_cast<int>(family)];
  require_setting(json, "architectures", Json::array({usual.architecture}));
  if (member(json, "hidden_act") != "swish") require_setting(json, "hidden_act", "silu");
  require_setting(json, "use_sliding_window", false);
  for (const Json& type : member(json, "layer_types")) {
    if (type != "full_attention") refuse_setting("layer_types", type);
  }
  LlamaConfig config{.family = family,
                     .vocabulary = usual.vocabulary,
                     .context = usual.context,
                     .layers = 32,
                     .width = 4096,
                     .heads = 32,
                     .hidden = usual.hidden};
  read_size(json, "vocab_size", config.vocabulary);
  read_size(json, "max_position_embeddings", config.context);
  read_size(json, "num_hidden_layers", config.layers);
  read_size(json, "hidden_size", config.width);
  read_size(json, "num_attention_heads", config.heads);
  read_size(json, "intermediate_size", config.hidden);
  config.key_value_heads = config.heads;
  read_size(json, "num_key_value_heads", config.key_value_heads);
  config.head_width = family == LlamaFamily::qwen3 ? 128 : config.width / config.heads;
  read_size(json, "head_dim", config.head_width);
  config.norm_epsilon = positive_number(json, "rms_norm_eps", 1e-6);
  config.rotary = read_rotary(json, config.context);
  config.attention_bias = family != LlamaFamily::qwen2 && flag(json, "attention_bias");
  config.mlp_bias = family == LlamaFamily::llama && flag(json, "mlp_bias");
  config.tied_head = flag(json, "tie_word_embeddings");
  return config;
}

Json write_llama_config(const LlamaConfig& config) {
  const Family& family = kFamilies[static_cast<int>(config.family)];
  if ((config.attention_bias && config.family == LlamaFamily::qwen2) ||
      (config.mlp_bias && config.family != LlamaFamily::llama))
    fail("the config of a ", family.type, " model cannot describe these biases");
  return {{"model_type", family.type},
          {"architectures", {family.architecture}},
          {"vocab_size", config.vocabulary},
          {"max_position_embeddings", config.context},
          {"num_hidden_layers", config.layers},
          {"hidden_size", config.width},
          {"num_attention_heads", config.heads},
          {"num_key_value_heads", config.key_value_heads},
          {"head_dim", config.head_width},
          {"intermediate_size", config.hidden},
          {"rms_norm_eps", config.norm_epsilon},
          {"rope_theta", config.rotary.base},
          {"rope_scaling", write_scaling(config.rotary)},
          {"attention_bias", config.attention_bias},
          {"mlp_bias", config.mlp_bias},
          {"tie_word_embeddings", config.tied_head}};
}

}  // namespace weft::models
