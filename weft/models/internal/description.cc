#include "weft/models/internal/description.h"

#include <filesystem>

#include "weft/models/internal/generation_config.h"
#include "weft/models/internal/json.h"
#include "weft/models/internal/llama_config.h"
#include "weft/models/internal/preprocessor.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"

namespace weft::models {
namespace {

constexpr char kFormat[] = "weft-checkpoint";
constexpr char kVersion[] = "2";
constexpr char kFirstVersion[] = "1";

// What config.json calls the transformer's settings.
struct Keys {
  const char *type, *architecture, *layers, *width, *heads, *hidden, *activation, *norm_epsilon;
};
constexpr Keys kGptKeys = {
    "gpt2",    "GPT2LMHeadModel",     "n_layer",           "n_embd", "n_head",
    "n_inner", "activation_function", "layer_norm_epsilon"};
constexpr Keys kVitKeys = {"vit",
                           "ViTForImageClassification",
                           "num_hidden_layers",
                           "hidden_size",
                           "num_attention_heads",
                           "intermediate_size",
                           "hidden_act",
                           "layer_norm_eps"};

constexpr std::pair<const char*, nn::Gelu> kActivations[] = {
    {"gelu", nn::Gelu::exact}, {"gelu_new", nn::Gelu::tanh}, {"gelu_pytorch_tanh", nn::Gelu::tanh}};

// GPT-2's config also answers to the names that other models use.
constexpr std::pair<const char*, const char*> kGptAliases[] = {
    {"hidden_size", "n_embd"},
    {"max_position_embeddings", "n_positions"},
    {"num_attention_heads", "n_head"},
    {"num_hidden_layers", "n_layer"}};

Json json_in(const Metadata& description, const std::string& key) {
  if (!description.contains(key)) return Json::object();
  return parse_json_object("the " + key, description.at(key));
}

ModelKind kind_of(const Json& config) {
  const Json& type = member(config, "model_type");
  if (type == kGptKeys.type) return ModelKind::gpt;
  if (type == kVitKeys.type) return ModelKind::vit;
  if (llama_family_of(config)) return ModelKind::llama;
  fail("weft does not implement ", spell_setting("model_type", type),
       "; it has gpt2, llama, qwen2, qwen3 and vit");
}

Json config_in(const Metadata& description, ModelKind wanted) {
  constexpr const char* kNames[] = {"gpt2", "llama or qwen", "vit"};
  Json config = json_in(description, "config");
  if (const ModelKind kind = kind_of(config); kind != wanted) {
    const bool is_other_text_model = kind == ModelKind::llama && wanted == ModelKind::gpt;
    fail("this is a ", config["model_type"].get<std::string>(), " model, and a ",
         kNames[static_cast<int>(wanted)], " model is needed",
         is_other_text_model ? ": use load_llama_model or load_any_text_model" : "");
  }
  return config;
}

// Variants that would load, and then give wrong results.
void check_variant(const Json& json) {
  require_setting(json, "scale_attn_weights", true);
  require_setting(json, "scale_attn_by_inverse_layer_idx", false);
  require_setting(json, "add_cross_attention", false);
  require_setting(json, "qkv_bias", true);
  require_setting(json, "pruned_heads", Json::object());
  require_setting(json, "is_causal", member(json, "model_type") != kVitKeys.type);
  require_setting(json, "transformers_weights", "model.safetensors");
  for (const char* key : {"auto_map", "quantization_config"}) require_setting(json, key, {});
}

void read_transformer(const Json& json, const Keys& keys, nn::TransformerConfig& config) {
  check_variant(json);
  read_size(json, keys.layers, config.layers);
  read_size(json, keys.width, config.width);
  read_size(json, keys.heads, config.heads);
  if (&keys == &kGptKeys) config.hidden = 4 * config.width;
  read_size(json, keys.hidden, config.hidden);
  config.norm_epsilon = json.value(keys.norm_epsilon, config.norm_epsilon);
  config.scan = json.value("scan_layers", false);
  if (!json.contains(keys.activation)) return;
  const std::string name = json[keys.activation];
  const auto* known = std::ranges::find(kActivations, name, [](auto& row) { return row.first; });
  if (known == std::end(kActivations)) fail("weft does not implement the activation ", name);
  config.activation = known->second;
}

Json write_transformer(const Keys& keys, const nn::TransformerConfig& config, bool scan) {
  return {{"model_type", keys.type},
          {"architectures", {keys.architecture}},
          {keys.layers, config.layers},
          {keys.width, config.width},
          {keys.heads, config.heads},
          {keys.hidden, config.hidden},
          {keys.activation, config.activation == nn::Gelu::exact ? "gelu" : "gelu_new"},
          {keys.norm_epsilon, config.norm_epsilon},
          {"scan_layers", scan}};
}

Metadata with_config(const Json& config) {
  // Labels come from the names of folders, which may be in any encoding.
  const std::string text = config.dump(-1, ' ', false, Json::error_handler_t::replace);
  return {{"format", kFormat}, {"version", kVersion}, {"config", text}};
}

// Version 1 kept the whole of a tokenizer.json, but its models were trained with only these parts.
std::string tokenizer_of_first_version(const std::string& text) {
  const Json stored = parse_json_object("the tokenizer", text);
  return reading_json("the tokenizer", [&] {
    const Json& model = stored.at("model");
    Json used = {{"pre_tokenizer", {{"type", "ByteLevel"}}},
                 {"model", {{"vocab", model.at("vocab")}, {"merges", model.at("merges")}}}};
    for (const Json& token : member(stored, "added_tokens")) {
      used["added_tokens"].push_back({{"id", token.at("id")}, {"content", token.at("content")}});
    }
    return used.dump();
  });
}

Metadata describe_folder(const std::string& folder) {
  const auto has = [&](const char* name) { return std::filesystem::exists(folder + "/" + name); };
  const auto read = [&](const char* name) {
    return value_or_throw(read_text(folder + "/" + name));
  };
  if (has("adapter_config.json")) {
    fail(folder, ": weft does not implement adapter_config.json; merge the adapter into the model");
  }
  Metadata description = {{"config", read("config.json")}};
  if (has("generation_config.json"))
    description["generation_config"] = read("generation_config.json");
  if (has("preprocessor_config.json"))
    description["preprocessor"] = read("preprocessor_config.json");
  if (has("processor_config.json")) {
    const Json json =
        parse_json_object(folder + "/processor_config.json", read("processor_config.json"));
    if (json.contains("image_processor"))
      description["preprocessor"] = json["image_processor"].dump();
  }
  return description;
}

// generation_config.json replaces config.json's keys, but for the ids of tokens that it leaves out.
Json generation_settings(const Metadata& description, const Json& config) {
  if (!description.contains("generation_config")) return config;
  Json settings = without_nulls(json_in(description, "generation_config"));
  for (const char* key : {"bos_token_id", "eos_token_id"}) {
    if (!settings.contains(key) && config.contains(key)) settings[key] = config[key];
  }
  return settings;
}

template <typename Model>
Metadata with_text_settings(const Json& config, const Model& model) {
  Metadata description = with_config(config);
  description["generation_config"] = write_generation_config(model.generation).dump();
  if (!model.tokenizer.is_bytes()) description["tokenizer"] = model.tokenizer.to_json();
  return description;
}

template <typename Model>
void read_text_settings(const Metadata& description, const Json& config, Model& model) {
  model.generation = read_generation_config(generation_settings(description, config));
  if (description.contains("tokenizer"))
    model.tokenizer = Tokenizer::from_json(description.at("tokenizer"));
}

std::vector<std::string> read_labels(const Json& json) {
  const Json& names = member(json, "id2label");
  int64_t count = names.is_null() ? 2 : names.size();
  read_size(json, "num_labels", count);
  std::vector<std::string> labels;
  for (int64_t i = 0; i < count; ++i) {
    labels.push_back(names.size() == count ? names.at(std::to_string(i)).get<std::string>()
                                           : absl::StrCat("LABEL_", i));
  }
  return labels;
}

}  // namespace

Metadata describe(const TextModel& model) {
  Json config = write_transformer(kGptKeys, model.config.transformer,
                                  model.params.transformer.stacked.has_value());
  config["vocab_size"] = model.config.vocabulary;
  config["n_positions"] = model.config.context;
  config["tie_word_embeddings"] = !model.params.head.has_value();
  return with_text_settings(config, model);
}

Metadata describe(const LlamaModel& model) {
  LlamaConfig config = model.config;
  config.tied_head = !model.params.head.has_value();
  return with_text_settings(write_llama_config(config), model);
}

Metadata describe(const ImageModel& model) {
  Json config = write_transformer(kVitKeys, model.config.transformer,
                                  model.params.transformer.stacked.has_value());
  config["image_size"] = model.config.image_size;
  config["patch_size"] = model.config.patch_size;
  config["num_channels"] = model.config.channels;
  for (int64_t i = 0; i < model.config.classes; ++i) {
    const std::string id = std::to_string(i);
    config["id2label"][id] = i < model.labels.size() ? model.labels[i] : id;
  }
  Metadata description = with_config(config);
  description["preprocessor"] = write_preprocessor(model).dump();
  return description;
}

Metadata read_description(const std::string& path) {
  if (std::filesystem::is_directory(path)) return describe_folder(path);
  Metadata description = load_metadata(path);
  if (description["format"] != kFormat || !description.contains("config")) {
    fail(path, " is not a weft checkpoint: its metadata describes no model");
  }
  const std::string& version = description["version"];
  if (version != kVersion && version != kFirstVersion) {
    fail(path, " has checkpoint version ", version, ", and this weft reads versions up to ",
         kVersion);
  }
  if (version == kFirstVersion && description.contains("tokenizer")) {
    std::string& tokenizer = description["tokenizer"];
    tokenizer = blaming(path, [&] { return tokenizer_of_first_version(tokenizer); });
  }
  return description;
}

ModelKind kind_of_model(const std::string& path) {
  const Metadata description = read_description(path);
  return blaming(path, [&] { return kind_of(json_in(description, "config")); });
}

TextModel text_model_of(const Metadata& description) {
  Json json = config_in(description, ModelKind::gpt);
  for (const auto& [alias, key] : kGptAliases) {
    if (json.contains(alias)) json[key] = json[alias];
  }
  TextModel model;
  reading_json("the config", [&] {
    read_transformer(json, kGptKeys, model.config.transformer);
    read_size(json, "vocab_size", model.config.vocabulary);
    read_size(json, "n_positions", model.config.context);
    model.config.tied_head = flag(json, "tie_word_embeddings", true);
  });
  read_text_settings(description, json, model);
  return model;
}

LlamaModel llama_model_of(const Metadata& description) {
  const Json json = config_in(description, ModelKind::llama);
  check_variant(json);
  LlamaModel model{.config = reading_json("the config", [&] { return read_llama_config(json); })};
  read_text_settings(description, json, model);
  return model;
}

ImageModel image_model_of(const Metadata& description) {
  const Json json = config_in(description, ModelKind::vit);
  ImageModel model;
  VitConfig& config = model.config;
  config.transformer.norm_epsilon = 1e-12;  // Hugging Face's default.
  reading_json("the config", [&] {
    read_transformer(json, kVitKeys, config.transformer);
    read_size(json, "image_size", config.image_size);
    read_size(json, "patch_size", config.patch_size);
    read_size(json, "num_channels", config.channels);
    require_setting(json, "head_dim", config.transformer.width / config.transformer.heads);
    // Other problems take a sigmoid of each logit, or none, where weft takes their softmax.
    require_setting(json, "problem_type", "single_label_classification");
    model.labels = read_labels(json);
    config.classes = model.labels.size();
  });
  if (config.classes == 1 && !description.contains("format")) {
    fail("weft does not implement a classifier whose \"id2label\" has one label");
  }
  reading_json("the preprocessor",
               [&] { read_preprocessor(json_in(description, "preprocessor"), model); });
  return model;
}

Tensor shape_only(const Shape& shape, double /*mean*/, double /*stddev*/) { return tensor(shape); }

}  // namespace weft::models
