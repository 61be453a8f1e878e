#include "weft/models/internal/hugging_face_layout.h"

#include "absl/strings/str_replace.h"

namespace weft::models {
namespace {

constexpr char kHeadKey[] = "lm_head.weight", kGptPrefix[] = "transformer.";
constexpr char kClassTokenKey[] = "vit.embeddings.cls_token",
               kPositionsKey[] = "vit.embeddings.position_embeddings";
constexpr const char* kQkv[] = {"query", "key", "value"};

std::string with_torch_field(const std::string& name) {
  const size_t dot = name.rfind('.');
  return name.substr(0, dot) + (name.substr(dot).starts_with(".b") ? ".bias" : ".weight");
}

// GPT-2 stores its matrices as [in, out], as weft does.
std::string gpt_key(const std::string& name) {
  if (name == "head.table") return kHeadKey;
  return kGptPrefix + absl::StrReplaceAll(with_torch_field(name), {{"tokens", "wte"},
                                                                   {"positions", "wpe"},
                                                                   {"transformer.blocks", "h"},
                                                                   {"attention_norm", "ln_1"},
                                                                   {"qkv", "attn.c_attn"},
                                                                   {"out", "attn.c_proj"},
                                                                   {"mlp_norm", "ln_2"},
                                                                   {"up", "mlp.c_fc"},
                                                                   {"down", "mlp.c_proj"},
                                                                   {"norm", "ln_f"}});
}

std::string llama_key(const std::string& name) {
  if (name == "head.table") return kHeadKey;
  return "model." +
         absl::StrReplaceAll(with_torch_field(name), {{"tokens", "embed_tokens"},
                                                      {"blocks", "layers"},
                                                      {"attention_norm", "input_layernorm"},
                                                      {"query.", "self_attn.q_proj."},
                                                      {"key.", "self_attn.k_proj."},
                                                      {"value", "self_attn.v_proj"},
                                                      {"out", "self_attn.o_proj"},
                                                      {"query_norm", "self_attn.q_norm"},
                                                      {"key_norm", "self_attn.k_norm"},
                                                      {"mlp_norm", "post_attention_layernorm"},
                                                      {"gate", "mlp.gate_proj"},
                                                      {"up", "mlp.up_proj"},
                                                      {"down", "mlp.down_proj"}});
}

// ViT stores its matrices as [out, in], its patches' as a convolution, and Q, K and V apart.
std::string vit_key(const std::string& name) {
  return absl::StrReplaceAll(with_torch_field(name),
                             {{"patches", "vit.embeddings.patch_embeddings.projection"},
                              {"transformer.blocks", "vit.encoder.layer"},
                              {"attention_norm", "layernorm_before"},
                              {"qkv", "attention.attention.qkv"},
                              {"out", "attention.output.dense"},
                              {"mlp_norm", "layernorm_after"},
                              {"up", "intermediate.dense"},
                              {"down", "output.dense"},
                              {"norm", "vit.layernorm"},
                              {"head", "classifier"}});
}

// A base model's own file has no prefix.
std::string as_stored(const StoredTensors& stored, const std::string& key) {
  const bool lacks_prefix = key.starts_with(kGptPrefix) && !stored.contains(key);
  return lacks_prefix ? key.substr(std::size(kGptPrefix) - 1) : key;
}

bool ties_head(StoredTensors& stored, const std::string& embedding_key) {
  if (!stored.contains(kHeadKey)) return true;
  if (!stored.contains(embedding_key)) {
    stored.rename(kHeadKey, embedding_key);
    return true;
  }
  const Tensor table = stored.at(embedding_key), head = astype(stored.at(kHeadKey), table.dtype());
  if (!std::ranges::equal(table.bytes(), head.bytes())) return false;
  (void)stored.take(kHeadKey, table.shape());
  return true;
}

}  // namespace

bool has_tied_head(const GptConfig& config, StoredTensors& stored) {
  return config.tied_head && ties_head(stored, as_stored(stored, gpt_key("tokens.table")));
}

bool has_tied_head(const LlamaConfig& config, StoredTensors& stored) {
  return config.tied_head && ties_head(stored, llama_key("tokens.table"));
}

Tensor take_parameter(const GptConfig&, StoredTensors& stored, const std::string& name,
                      const Shape& shape) {
  return stored.take(as_stored(stored, gpt_key(name)), shape);
}

void put_parameter(const GptConfig&, NamedTensors& stored, const std::string& name,
                   const Tensor& value) {
  stored[gpt_key(name)] = value;
}

Tensor take_parameter(const LlamaConfig&, StoredTensors& stored, const std::string& name,
                      const Shape& shape) {
  return stored.take(llama_key(name), shape);
}

void put_parameter(const LlamaConfig&, NamedTensors& stored, const std::string& name,
                   const Tensor& value) {
  stored[llama_key(name)] = value;
}

Tensor take_parameter(const VitConfig& config, StoredTensors& stored, const std::string& name,
                      const Shape& shape) {
  if (name == "class_token") return reshape(stored.take(kClassTokenKey, {1, 1, shape[0]}), shape);
  if (name == "positions.table")
    return reshape(stored.take(kPositionsKey, {1, shape[0], shape[1]}), shape);
  const std::string key = vit_key(name);
  Shape reversed(shape.rbegin(), shape.rend());
  Tensor value;
  if (name == "patches.w") {
    const int64_t side = config.patch_size;
    value = reshape(stored.take(key, {shape[1], config.channels, side, side}), reversed);
  } else if (key.find("qkv") != std::string::npos) {
    reversed[0] /= 3;
    std::vector<Tensor> parts;
    for (const char* part : kQkv)
      parts.push_back(stored.take(absl::StrReplaceAll(key, {{"qkv", part}}), reversed));
    value = concatenate(parts);
  } else {
    value = stored.take(key, reversed);
  }
  return value.rank() == 2 ? transpose(value) : value;
}

void put_parameter(const VitConfig& config, NamedTensors& stored, const std::string& name,
                   const Tensor& value) {
  if (name == "class_token") {
    stored[kClassTokenKey] = reshape(value, {1, 1, -1});
  } else if (name == "positions.table") {
    stored[kPositionsKey] = expand_dims(value, 0);
  } else if (name == "patches.w") {
    const int64_t side = config.patch_size;
    stored[vit_key(name)] = reshape(transpose(value), {-1, config.channels, side, side});
  } else if (name.find("qkv") != std::string::npos) {
    for (int i = 0; const Tensor& part : split(transpose(value), 3))
      stored[absl::StrReplaceAll(vit_key(name), {{"qkv", kQkv[i++]}})] = part;
  } else {
    stored[vit_key(name)] = value.rank() == 2 ? transpose(value) : value;
  }
}

}  // namespace weft::models
