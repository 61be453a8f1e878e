#include "weft/models/pretrained.h"

#include <filesystem>
#include <future>

#include "weft/core/jit.h"
#include "weft/models/internal/adapters.h"
#include "weft/models/internal/description.h"
#include "weft/models/internal/hub.h"
#include "weft/models/internal/hugging_face_layout.h"
#include "weft/models/internal/support.h"

namespace weft::models {
namespace {

namespace fs = std::filesystem;

Tensor take_from_checkpoint(StoredTensors& stored, const std::string& key, const Shape& shape) {
  const Tensor value = stored.take(key, shape);
  const auto [left, right] = adapter_names(key);
  if (!stored.contains(left) || shape.size() < 2) return value;
  Shape tall = shape, wide = shape;
  tall.back() = wide[shape.size() - 2] = stored.at(left).dim(-1);
  return merged(value, {stored.take(left, tall), stored.take(right, wide)});
}

// Turns a tree made by shape_only into the parameters, in the dtypes that they are stored in.
template <typename Model>
void fill(Model& model, StoredTensors& stored, bool is_checkpoint) {
  for_each_leaf(model.params, [&](const std::string& name, Tensor& leaf) {
    const Shape shape = leaf.to_vector<int64_t>();
    leaf = is_checkpoint ? take_from_checkpoint(stored, "params." + name, shape)
                         : take_parameter(model.config, stored, name, shape);
  });
  // Optimizer states, GPT-2's masks and Llama's rates of rotation may be left.
  stored.check_none_left([&](const std::string& key) {
    return is_checkpoint
               ? key.starts_with("params.")
               : key.ends_with(".weight") || key.ends_with("_proj.bias") || key == "lm_head.bias";
  });
}

// One at a time, so that each one's stored form can be freed before the next is read.
template <typename Model>
void convert(Model& model, DType dtype) {
  if constexpr (std::is_same_v<Model, TextModel>) {
    if (dtype != f32)
      model.params.transformer = with_scan(std::move(model.params.transformer), false);
  }
  const auto quantize = jit([](const Tensor& w) { return nn::quantize(w); });
  for_each_leaf(model.params, [&](const std::string& name, Tensor& leaf) {
    // Only a few rows of the positions are ever read.
    if (dtype != f32 && (leaf.rank() < 2 || name == "positions.table")) return;
    if (dtype == i8) {
      const nn::Quantized quantized = quantize(leaf);
      leaf = quantized.values;
      model.scales[name] = quantized.scales;
    } else {
      leaf = astype(leaf, dtype);
    }
  });
}

// Otherwise the first call would seem slow.
void bring_into_memory(const Tensor& mapped) {
  constexpr size_t kPage = 4096;
  const std::span<const volatile std::byte> bytes = mapped.bytes();
  for (size_t i = 0; i < bytes.size(); i += kPage) [[maybe_unused]]
    const std::byte byte = bytes[i];
}

template <typename Model, typename Init>
Model load_language_model(const std::string& name, const LoadOptions& options,
                          Model (*model_of)(const Metadata&), Init init) {
  if (const auto dtype = options.dtype;
      dtype && dtype != f32 && dtype != bf16 && dtype != f16 && dtype != i8)
    fail("weights load as f32, bf16, f16 or i8, not as ", std::string(name_of(*dtype)));
  const std::string path = find_model(name);
  const bool is_checkpoint = !fs::is_directory(path);
  const Metadata description = read_description(path);
  Model model = blaming(path, [&] { return model_of(description); });
  // It takes about as long as the weights do.
  std::future<std::optional<Tokenizer>> tokenizer;
  if (!is_checkpoint) tokenizer = std::async(Tokenizer::from_folder, path);
  StoredTensors stored(path, options.map);
  blaming(path, [&] {
    if (!is_checkpoint) model.config.tied_head = has_tied_head(model.config, stored);
    model.params = init(shape_only, model.config);
    fill(model, stored, is_checkpoint);
  });
  if (options.dtype) convert(model, *options.dtype);
  if (options.map) std::ranges::for_each(leaves(model.params), bring_into_memory);
  if (is_checkpoint) return model;
  const std::optional<Tokenizer> found = tokenizer.get();
  if (!found && model.config.vocabulary != model.tokenizer.size())
    fail(path, " has no tokenizer: it needs tokenizer.json, or vocab.json and merges.txt");
  model.tokenizer = found.value_or(Tokenizer());
  return model;
}

template <typename Params>
void write_checkpoint(const std::string& path, const Params& params, const Metadata& description) {
  save(path, std::map{std::pair(std::string("params"), params)}, description);
}

}  // namespace

TextModel load_text_model(const std::string& name, const LoadOptions& options) {
  return load_language_model(name, options, text_model_of, init_gpt);
}

LlamaModel load_llama_model(const std::string& name, const LoadOptions& options) {
  return load_language_model(name, options, llama_model_of, init_llama);
}

AnyTextModel load_any_text_model(const std::string& name, const LoadOptions& options) {
  if (kind_of_model(find_model(name)) == ModelKind::llama) return load_llama_model(name, options);
  return load_text_model(name, options);
}

ImageModel load_image_model(const std::string& name) {
  const std::string path = find_model(name);
  const Metadata description = read_description(path);
  ImageModel model = blaming(path, [&] { return image_model_of(description); });
  model.params = blaming(path, [&] { return init_vit(shape_only, model.config); });
  StoredTensors stored(path, /*map=*/false);
  blaming(path, [&] { fill(model, stored, !fs::is_directory(path)); });
  for_each_leaf(model.params, [](const std::string&, Tensor& leaf) { leaf = astype(leaf, f32); });
  return model;
}

void save_model(const std::string& path, const TextModel& model) {
  write_checkpoint(path, model.float_params(), describe(model));
}

void save_model(const std::string& path, const LlamaModel& model) {
  write_checkpoint(path, model.float_params(), describe(model));
}

void save_model(const std::string& path, const ImageModel& model) {
  write_checkpoint(path, model.params, describe(model));
}

}  // namespace weft::models
