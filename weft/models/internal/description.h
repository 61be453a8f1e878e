// All of a model except its weights. Configurations are JSON in Hugging Face's vocabulary, in
// weft's checkpoints too, so that there is one reader for both.

#pragma once

#include "weft/models/pretrained.h"

namespace weft::models {

// The metadata of a checkpoint, whose tensors are then "params.<name>".
Metadata describe(const TextModel& model);
Metadata describe(const LlamaModel& model);
Metadata describe(const ImageModel& model);

// Of a checkpoint file, whose format and version it checks, or of a Hugging Face folder.
Metadata read_description(const std::string& path);

enum class ModelKind : uint8_t { gpt, llama, vit };
ModelKind kind_of_model(const std::string& path);

// Models without parameters.
TextModel text_model_of(const Metadata& description);
LlamaModel llama_model_of(const Metadata& description);
ImageModel image_model_of(const Metadata& description);

// An nn::Initializer whose "parameter" is the list of its sizes, so that a model's layout can be
// had without its memory.
Tensor shape_only(const Shape& shape, double mean, double stddev);

}  // namespace weft::models
