// Whole models, from weft's checkpoints and from Hugging Face folders.

#ifndef WEFT_MODELS_PRETRAINED_H_
#define WEFT_MODELS_PRETRAINED_H_

#include "weft/core/save.h"
#include "weft/models/gpt.h"
#include "weft/models/tokenizer.h"
#include "weft/models/vit.h"

namespace weft::models {

struct TextModel {
  GptConfig config;
  GptParams params;
  Tokenizer tokenizer;
};

struct ImageModel {
  VitConfig config;
  VitParams params;
  std::vector<std::string> labels;  // The name of each class.
};

// `name` is a checkpoint file, a folder that holds checkpoint.safetensors, a Hugging Face folder,
// or a model in the Hugging Face cache such as "openai-community/gpt2". Nothing is downloaded: the
// error for a missing model gives the command that fetches it. Parameters arrive as f32.
TextModel load_text_model(const std::string& name);
ImageModel load_image_model(const std::string& name);

// Writes a checkpoint file without a training state.
void save_model(const std::string& path, const TextModel& model);
void save_model(const std::string& path, const ImageModel& model);

}  // namespace weft::models

#endif  // WEFT_MODELS_PRETRAINED_H_
