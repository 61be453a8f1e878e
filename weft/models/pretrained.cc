#include "weft/models/pretrained.h"

#include <algorithm>
#include <filesystem>
#include <set>

#include "absl/strings/str_join.h"
#include "absl/strings/str_replace.h"

#include "weft/core/ops.h"
#include "weft/models/internal/description.h"
#include "weft/models/internal/hub.h"
#include "weft/models/internal/json.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"

namespace weft::models {
namespace {

namespace fs = std::filesystem;

// The tensors of a model's files, which are handed out once each.
class StoredTensors {
 public:
  explicit StoredTensors(const std::string& path) {
    for (const std::string& file : files_of(path)) tensors_.merge(load_tensors(file));
  }

  bool contains(const std::string& key) const { return tensors_.contains(key); }

  const Tensor& at(const std::string& key) const { return tensors_.at(key); }

  void rename(const std::string& from, const std::string& to) {
    auto node = tensors_.extract(from);
    node.key() = to;
    tensors_.insert(std::move(node));
  }

  Tensor take(const std::string& key, const Shape& shape) {
    const auto node = tensors_.extract(key);
    if (node.empty()) fail("the tensor '", key, "' is missing");
    const Tensor& tensor = node.mapped();
    if (tensor.shape() != shape || !is_float(tensor.dtype())) {
      fail("the tensor '", key, "' is ", type_string(tensor), ", but the config needs f32[",
           absl::StrJoin(shape, ", "), "]");
    }
    return tensor.dtype() == f32 ? tensor : astype(tensor, f32);
  }

  // A config with too few layers would otherwise load, and give wrong results.
  void check_none_left(const std::function<bool(const std::string&)>& is_parameter) const {
    for (const auto& [key, tensor] : tensors_) {
      if (is_parameter(key)) fail("the config has no place for the tensor '", key, "'");
    }
  }

 private:
  static std::set<std::string> files_of(const std::string& path) {
    if (!fs::is_directory(path)) return {path};
    if (const auto whole = path + "/model.safetensors"; fs::exists(whole)) return {whole};
    const std::string index = path + "/model.safetensors.index.json";
    const Json json = parse_json_object(index, value_or_throw(read_text(index)));
    return reading_json(index, [&] {
      std::set<std::string> shards;
      for (const std::string shard : json.at("weight_map")) {
        shards.insert(path / fs::path(shard).filename());
      }
      return shards;
    });
  }

  std::map<std::string, Tensor> tensors_;
};

std::string with_torch_field(const std::string& name) {
  const size_t dot = name.rfind('.');
  return name.substr(0, dot) + (name.substr(dot).starts_with(".b") ? ".bias" : ".weight");
}

constexpr char kHeadKey[] = "lm_head.weight";

// Decides as transformers does. A config that ties the head is wrong if the file has two different
// matrices, and a file with one may hold it under either name.
bool has_tied_head(const GptConfig& config, StoredTensors& stored) {
  if (!config.tied_head || !stored.contains(kHeadKey)) return config.tied_head;
  for (const char* key : {"transformer.wte.weight", "wte.weight"}) {
    if (!stored.contains(key)) continue;
    const Shape shape{config.vocabulary, config.transformer.width};
    if (stored.at(key).to_vector<float>() != stored.at(kHeadKey).to_vector<float>()) return false;
    (void)stored.take(kHeadKey, shape);
    return true;
  }
  stored.rename(kHeadKey, "wte.weight");
  return true;
}

// GPT-2 stores its matrices as [in, out], as weft does.
Tensor from_hugging_face_gpt(StoredTensors& stored, const std::string& name, const Shape& shape) {
  if (name == "head.table") return stored.take(kHeadKey, shape);
  const std::string key = absl::StrReplaceAll(with_torch_field(name), {{"tokens", "wte"},
                                                                       {"positions", "wpe"},
                                                                       {"transformer.blocks", "h"},
                                                                       {"attention_norm", "ln_1"},
                                                                       {"qkv", "attn.c_attn"},
                                                                       {"out", "attn.c_proj"},
                                                                       {"mlp_norm", "ln_2"},
                                                                       {"up", "mlp.c_fc"},
                                                                       {"down", "mlp.c_proj"},
                                                                       {"norm", "ln_f"}});
  return stored.take(stored.contains("transformer." + key) ? "transformer." + key : key, shape);
}

// ViT stores its matrices as [out, in], its patches' as a convolution, and Q, K and V apart.
Tensor from_hugging_face_vit(StoredTensors& stored, const VitConfig& config,
                             const std::string& name, const Shape& shape) {
  if (name == "class_token") {
    return reshape(stored.take("vit.embeddings.cls_token", {1, 1, shape[0]}), shape);
  }
  if (name == "positions.table") {
    return reshape(stored.take("vit.embeddings.position_embeddings", {1, shape[0], shape[1]}),
                   shape);
  }
  const std::string key = absl::StrReplaceAll(
      with_torch_field(name), {{"patches", "vit.embeddings.patch_embeddings.projection"},
                               {"transformer.blocks", "vit.encoder.layer"},
                               {"attention_norm", "layernorm_before"},
                               {"qkv", "attention.attention.qkv"},
                               {"out", "attention.output.dense"},
                               {"mlp_norm", "layernorm_after"},
                               {"up", "intermediate.dense"},
                               {"down", "output.dense"},
                               {"norm", "vit.layernorm"},
                               {"head", "classifier"}});
  Shape reversed(shape.rbegin(), shape.rend());
  Tensor value;
  if (name == "patches.w") {
    const int64_t side = config.patch_size;
    value = reshape(stored.take(key, {shape[1], config.channels, side, side}), reversed);
  } else if (key.find("qkv") != std::string::npos) {
    reversed[0] /= 3;
    std::vector<Tensor> parts;
    for (const char* part : {"query", "key", "value"}) {
      parts.push_back(stored.take(absl::StrReplaceAll(key, {{"qkv", part}}), reversed));
    }
    value = concatenate(parts);
  } else {
    value = stored.take(key, reversed);
  }
  return value.rank() == 2 ? transpose(value) : value;
}

// Turns a tree made by shape_only into the parameters.
template <typename Params, typename FromHuggingFace>
void fill(Params& params, StoredTensors& stored, const std::string& path,
          FromHuggingFace from_hugging_face) {
  const bool is_checkpoint = !fs::is_directory(path);
  blaming(path, [&] {
    for_each_leaf(params, [&](const std::string& name, Tensor& leaf) {
      const Shape shape = leaf.to_vector<int64_t>();
      leaf = is_checkpoint ? stored.take("params." + name, shape)
                           : from_hugging_face(stored, name, shape);
    });
    // Optimizer states and GPT-2's stored masks may be left.
    stored.check_none_left([&](const std::string& key) {
      return is_checkpoint ? key.starts_with("params.")
                           : key.ends_with(".weight") || key == "lm_head.bias";
    });
  });
}

template <typename Model>
void write_checkpoint(const std::string& path, const Model& model) {
  save(path, std::map{std::pair(std::string("params"), model.params)}, describe(model));
}

}  // namespace

bool TextModel::is_eos(int32_t token) const {
  if (!generation.eos_tokens) return token == tokenizer.end_of_text();
  return std::ranges::count(*generation.eos_tokens, token) != 0;
}

TextModel load_text_model(const std::string& name) {
  const std::string path = find_model(name);
  const Metadata description = read_description(path);
  TextModel model = blaming(path, [&] { return text_model_of(description); });
  StoredTensors stored(path);
  if (fs::is_directory(path)) {
    model.config.tied_head = blaming(path, [&] { return has_tied_head(model.config, stored); });
    const std::optional<Tokenizer> tokenizer = Tokenizer::from_folder(path);
    if (!tokenizer && model.config.vocabulary != model.tokenizer.size()) {
      fail(path, " has no tokenizer: it needs tokenizer.json, or vocab.json and merges.txt");
    }
    model.tokenizer = tokenizer.value_or(Tokenizer());
  }
  model.params = blaming(path, [&] { return init_gpt(shape_only, model.config); });
  fill(model.params, stored, path, from_hugging_face_gpt);
  return model;
}

ImageModel load_image_model(const std::string& name) {
  const std::string path = find_model(name);
  const Metadata description = read_description(path);
  ImageModel model = blaming(path, [&] { return image_model_of(description); });
  model.params = blaming(path, [&] { return init_vit(shape_only, model.config); });
  StoredTensors stored(path);
  fill(model.params, stored, path,
       [&](StoredTensors& tensors, const std::string& key, const Shape& shape) {
         return from_hugging_face_vit(tensors, model.config, key, shape);
       });
  return model;
}

void save_model(const std::string& path, const TextModel& model) { write_checkpoint(path, model); }
void save_model(const std::string& path, const ImageModel& model) { write_checkpoint(path, model); }

}  // namespace weft::models
