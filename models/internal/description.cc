#include "weft/models/internal/description.h"

#include <filesystem>

#include "weft/models/internal/json.h"
#include "weft/runtime/file.h"
#include "weft/runtime/status.h"

namespace weft::models {
namespace {

constexpr char kFormat[] = "weft-checkpoint";
constexpr char kVersion[] = "1";
constexpr int64_t kMaxSize = 1 << 24;

// What config.json calls the transformer's settings.
struct Keys {
  const char *type, *layers, *width, *heads, *hidden, *activation, *norm_epsilon;
};
constexpr Keys kGptKeys = {
    "gpt2", "n_layer", "n_embd", "n_head", "n_inner", "activation_function", "layer_norm_epsilon"};
constexpr Keys kVitKeys = {
    "vit",        "num_hidden_layers", "hidden_size", "num_attention_heads", "intermediate_size",
    "hidden_act", "layer_norm_eps"};

constexpr std::pair<const char*, nn::Gelu> kActivations[] = {
    {"gelu", nn::Gelu::exact}, {"gelu_new", nn::Gelu::tanh}, {"gelu_pytorch_tanh", nn::Gelu::tanh}};

// Variants that would load, and then give wrong results, with the value that weft implements.
constexpr std::pair<const char*, bool> kFixedSwitches[] = {
    {"scale_attn_weights", true},   {"scale_attn_by_inverse_layer_idx", false},
    {"add_cross_attention", false}, {"qkv_bias", true},
    {"do_rescale", true},           {"do_center_crop", false}};

Json json_in(const Metadata& description, const std::string& key) {
  if (!description.contains(key)) return Json::object();
  Json json = parse_json_object("the " + key, description.at(key));
  for (const auto& [name, value] : kFixedSwitches) {
    if (json.contains(name) && json[name] == !value) {
      fail("weft does not implement \"", name, "\": ", json[name].dump());
    }
  }
  return json;
}

// Hugging Face leaves out what has its default value.
void read_size(const Json& json, const char* key, int64_t& size) {
  if (!json.contains(key) || json[key].is_null()) return;
  if (!json[key].is_number_integer() || json[key] < 1 || json[key] > kMaxSize) {
    fail("the config's \"", key, "\" must be a whole number from 1 to ", kMaxSize, ", not ",
         json[key].dump());
  }
  size = json[key];
}

void read_transformer(const Json& json, const Keys& keys, nn::TransformerConfig& config) {
  if (const std::string type = json.value("model_type", "unnamed"); type != keys.type) {
    fail("this is a ", type, " model, and a ", keys.type, " model is needed");
  }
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

void read_preprocessor(const Json& json, VitConfig& config) {
  const auto read = [&](const char* key, std::vector<float>& values, float neutral) {
    if (!json.value("do_normalize", true)) {
      values = {neutral};
    } else if (json.contains(key)) {
      values = json[key].is_array() ? json[key].get<std::vector<float>>()
                                    : std::vector{json[key].get<float>()};
    }
  };
  read("image_mean", config.pixel_mean, 0);
  read("image_std", config.pixel_stddev, 1);
}

}  // namespace

Metadata describe(const TextModel& model) {
  Json config = write_transformer(kGptKeys, model.config.transformer,
                                  model.params.transformer.stacked.has_value());
  config["vocab_size"] = model.config.vocabulary;
  config["n_positions"] = model.config.context;
  Metadata description = with_config(config);
  if (!model.tokenizer.is_bytes()) description["tokenizer"] = model.tokenizer.to_json();
  return description;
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
  description["preprocessor"] = Json{
      {"image_mean", model.config.pixel_mean},
      {"image_std",
       model.config.pixel_stddev}}.dump();
  return description;
}

Metadata read_description(const std::string& path) {
  if (std::filesystem::is_directory(path)) {
    Metadata description = {{"config", value_or_throw(read_text(path + "/config.json"))}};
    if (const auto file = path + "/preprocessor_config.json"; std::filesystem::exists(file)) {
      description["preprocessor"] = value_or_throw(read_text(file));
    }
    return description;
  }
  Metadata description = load_metadata(path);
  if (description["format"] != kFormat || !description.contains("config")) {
    fail(path, " is not a weft checkpoint: its metadata describes no model");
  }
  if (description["version"] != kVersion) {
    fail(path, " has checkpoint version ", description["version"], ", and this weft reads version ",
         kVersion);
  }
  return description;
}

bool is_text_model(const Metadata& description) {
  return json_in(description, "config")["model_type"] == kGptKeys.type;
}

TextModel text_model_of(const Metadata& description) {
  const Json json = json_in(description, "config");
  TextModel model;
  reading_json("the config", [&] {
    read_transformer(json, kGptKeys, model.config.transformer);
    read_size(json, "vocab_size", model.config.vocabulary);
    read_size(json, "n_positions", model.config.context);
    if (!json.value("tie_word_embeddings", true)) {
      fail("weft does not implement \"tie_word_embeddings\": false");
    }
  });
  if (description.contains("tokenizer")) {
    model.tokenizer = Tokenizer::from_json(description.at("tokenizer"));
  }
  return model;
}

ImageModel image_model_of(const Metadata& description) {
  const Json json = json_in(description, "config");
  ImageModel model;
  VitConfig& config = model.config;
  config.transformer.norm_epsilon = 1e-12;  // Hugging Face's default.
  reading_json("the config", [&] {
    read_transformer(json, kVitKeys, config.transformer);
    read_size(json, "image_size", config.image_size);
    read_size(json, "patch_size", config.patch_size);
    read_size(json, "num_channels", config.channels);
    const Json labels = json.value("id2label", Json{{"0", "LABEL_0"}, {"1", "LABEL_1"}});
    config.classes = labels.size();
    for (int64_t i = 0; i < config.classes; ++i)
      model.labels.push_back(labels.at(std::to_string(i)));
  });
  reading_json("the preprocessor",
               [&] { read_preprocessor(json_in(description, "preprocessor"), config); });
  return model;
}

Tensor shape_only(const Shape& shape, double /*mean*/, double /*stddev*/) { return tensor(shape); }

}  // namespace weft::models
