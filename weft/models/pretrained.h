// Whole models, from weft's checkpoints and from Hugging Face folders.

#pragma once

#include "weft/core/save.h"
#include "weft/models/gpt.h"
#include "weft/models/image.h"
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
  // Settings for which generate() refuses the model: always, or unless the temperature is 0.
  std::vector<std::string> unimplemented = {}, unimplemented_sampling = {};
};

struct TextModel {
  GptConfig config;
  GptParams params;
  Tokenizer tokenizer;
  GenerationConfig generation = {};

  // Whether generation stops at this token.
  bool is_eos(int32_t token) const;
};

struct ImageModel {
  VitConfig config;
  VitParams params;
  std::vector<std::string> labels;   // The name of each class.
  Preprocessing preprocessing = {};  // For preprocess().
};

// `name` is a checkpoint file, a folder that holds checkpoint.safetensors, a Hugging Face folder,
// or a model in the Hugging Face cache such as "openai-community/gpt2". Nothing is downloaded: the
// error for a missing model gives the command that fetches it. Parameters arrive as f32. A
// setting that would change the results and that weft does not implement is an error.
TextModel load_text_model(const std::string& name);
ImageModel load_image_model(const std::string& name);

// Writes a checkpoint file without a training state.
void save_model(const std::string& path, const TextModel& model);
void save_model(const std::string& path, const ImageModel& model);

}  // namespace weft::models
