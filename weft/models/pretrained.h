// Whole models, from weft's checkpoints and from Hugging Face folders.

#pragma once

#include <algorithm>
#include <variant>

#include "weft/core/save.h"
#include "weft/models/gpt.h"
#include "weft/models/image.h"
#include "weft/models/llama.h"
#include "weft/models/quantize.h"
#include "weft/models/tokenizer.h"
#include "weft/models/vit.h"

namespace weft::models {

// What a model says about generating from it, in Hugging Face's generation_config.json.
struct GenerationConfig {
  std::optional<int32_t> bos_token = {};                // Stands for an empty prompt.
  std::optional<std::vector<int32_t>> eos_tokens = {};  // By default the tokenizer's end of text.
  // Defaults for the flags of `weft generate`. `max_length` counts the prompt too.
  std::optional<double> temperature = {};
  std::optional<int64_t> top_k = {}, max_new_tokens = {}, max_length = {};
  // Defaults for GenerateOptions too.
  std::optional<double> top_p = {}, min_p = {}, repetition_penalty = {};
  // Settings for which generate() refuses the model: always, or unless the temperature is 0.
  std::vector<std::string> unimplemented = {}, unimplemented_sampling = {};
};

template <typename Config, typename Params>
struct LanguageModel {
  Config config;
  Params params;
  Tokenizer tokenizer;
  GenerationConfig generation = {};
  std::map<std::string, Tensor> scales = {};  // Of the parameters that are in i8, by name.

  // Whether generation stops at this token.
  bool is_eos(int32_t token) const {
    if (!generation.eos_tokens) return token == tokenizer.end_of_text();
    return std::ranges::count(*generation.eos_tokens, token) != 0;
  }

  // The parameters in f32. Inside jit that stores nothing: each matmul converts what it reads.
  Params float_params() const {
    Params wide = params;
    for_each_leaf(wide, [&](const std::string& name, Tensor& leaf) {
      leaf = scales.contains(name) ? nn::dequantize({leaf, scales.at(name)}) : astype(leaf, f32);
    });
    return wide;
  }
};

using TextModel = LanguageModel<GptConfig, GptParams>;
using LlamaModel = LanguageModel<LlamaConfig, LlamaParams>;
using AnyTextModel = std::variant<TextModel, LlamaModel>;

struct ImageModel {
  VitConfig config;
  VitParams params;
  std::vector<std::string> labels;   // The name of each class.
  Preprocessing preprocessing = {};  // For preprocess().
};

struct LoadOptions {
  // f32, or a 16-bit float or i8 for the matrices alone. Without one, all stay as they are stored.
  std::optional<DType> dtype = f32;
  bool map = false;  // Leaves those that need no conversion in their files, as map_tensors does.
};

// `name` is a checkpoint file, a folder that holds checkpoint.safetensors, a Hugging Face folder,
// or a model in the Hugging Face cache such as "openai-community/gpt2". Nothing is downloaded: the
// error for a missing model gives the command that fetches it. A checkpoint's adapters are added to
// their matrices. A setting that would change the results and that weft does not implement is an
// error.
TextModel load_text_model(const std::string& name, const LoadOptions& options = {});
LlamaModel load_llama_model(const std::string& name, const LoadOptions& options = {});
AnyTextModel load_any_text_model(const std::string& name, const LoadOptions& options = {});
ImageModel load_image_model(const std::string& name);

// Writes a checkpoint file without a training state.
void save_model(const std::string& path, const TextModel& model);
void save_model(const std::string& path, const LlamaModel& model);
void save_model(const std::string& path, const ImageModel& model);

// Writes a Hugging Face folder, in f32, whole or not at all. It must not exist, or be empty.
void export_model(const std::string& folder, const TextModel& model);
void export_model(const std::string& folder, const LlamaModel& model);
void export_model(const std::string& folder, const ImageModel& model);

}  // namespace weft::models
