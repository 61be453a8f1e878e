// export_model.

#include <unistd.h>

#include <filesystem>

#include "absl/cleanup/cleanup.h"

#include "weft/models/internal/adapters.h"
#include "weft/models/internal/description.h"
#include "weft/models/internal/generation_config.h"
#include "weft/models/internal/hugging_face_layout.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"

namespace weft::models {
namespace {

namespace fs = std::filesystem;

// Fills a folder beside the wanted one, and renames it, which fails if anything is in the way.
void write_folder(const std::string& folder, const std::function<void(const std::string&)>& fill) {
  std::error_code error;
  fs::path named = fs::weakly_canonical(fs::absolute(folder, error), error);
  if (!named.has_filename()) named = named.parent_path();
  if (named.empty()) fail("cannot write the folder '", folder, "'");
  if (fs::exists(named, error) && !(fs::is_directory(named, error) && fs::is_empty(named, error)))
    fail(folder, " exists already, and an export overwrites nothing");
  const std::string partial = absl::StrCat(named.string(), ".partial-", getpid());
  if (!fs::create_directories(partial, error))
    fail("cannot write ", folder, ": ", error ? error.message() : partial + " is in the way");
  const absl::Cleanup remove_partial = [&] { fs::remove_all(partial, error); };
  fill(partial);
  fs::rename(partial, named, error);
  if (error) fail("cannot write ", folder, ": ", error.message());
}

void write_json(const std::string& path, const Json& json) {
  throw_if_error(write_file(path, json.dump(2) + "\n"));
}

template <typename Config, typename Params>
void write_weights(const std::string& folder, const Config& config, const Params& params) {
  NamedTensors own, stored;
  for_each_leaf(params, [&](const std::string& name, const Tensor& leaf) { own[name] = leaf; });
  for (const auto& [name, value] : own) {
    if (!is_adapter(name)) put_parameter(config, stored, name, astype(merged(own, name), f32));
  }
  save(folder + "/model.safetensors", stored, {{"format", "pt"}});
}

Json config_of(const Metadata& description) {
  Json config = Json::parse(description.at("config"));
  config.erase("scan_layers");
  config["dtype"] = config["torch_dtype"] = "float32";
  return config;
}

// transformers samples only if it is told to, and takes no temperature of 0.
Json generation_settings(GenerationConfig config, const Tokenizer& tokenizer) {
  if (const auto end = tokenizer.end_of_text(); end && !config.eos_tokens)
    config.eos_tokens = std::vector{*end};
  Json json = write_generation_config(config);
  if (config.temperature == 0) {
    for (const char* key : {"temperature", "top_k", "top_p", "min_p"}) json.erase(key);
    json["do_sample"] = false;
  } else if (config.temperature || config.top_k || config.top_p || config.min_p) {
    json["do_sample"] = true;
  }
  Json& eos = json["eos_token_id"];
  if (eos.size() < 2) eos = eos.empty() ? Json() : Json(eos[0]);
  return json;
}

template <typename Model, typename Params>
void write_language_model(const std::string& folder, const Model& model, const Params& params) {
  const Json generation = generation_settings(model.generation, model.tokenizer);
  Json config = config_of(describe(model));
  for (const char* key : {"bos_token_id", "eos_token_id"}) config[key] = member(generation, key);
  write_json(folder + "/config.json", config);
  write_json(folder + "/generation_config.json", generation);
  model.tokenizer.to_folder(folder);
  write_weights(folder, model.config, params);
}

}  // namespace

void export_model(const std::string& folder, const TextModel& model) {
  write_folder(folder, [&](const std::string& partial) {
    GptParams params = model.float_params();
    params.transformer = with_scan(params.transformer, false);
    write_language_model(partial, model, params);
  });
}

void export_model(const std::string& folder, const LlamaModel& model) {
  write_folder(folder, [&](const std::string& partial) {
    write_language_model(partial, model, model.float_params());
  });
}

void export_model(const std::string& folder, const ImageModel& model) {
  write_folder(folder, [&](const std::string& partial) {
    const Metadata description = describe(model);
    Json config = config_of(description),
         preprocessor = Json::parse(description.at("preprocessor"));
    for (int id = 0; id < model.config.classes; ++id)
      config["label2id"][config["id2label"][std::to_string(id)].get<std::string>()] = id;
    // ViT's own class does not crop.
    preprocessor["image_processor_type"] =
        model.preprocessing.center_crop ? "DeiTImageProcessor" : "ViTImageProcessor";
    for (const char* key : {"image_mean", "image_std"}) {
      Json& values = preprocessor[key];
      if (values.size() == 1) values = Json(model.config.channels, values[0]);
    }
    write_json(partial + "/config.json", config);
    write_json(partial + "/preprocessor_config.json", preprocessor);
    VitParams params = model.params;
    params.transformer = with_scan(params.transformer, false);
    write_weights(partial, model.config, params);
  });
}

}  // namespace weft::models
