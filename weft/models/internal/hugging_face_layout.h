// How transformers names and lays out each model's parameters.

#pragma once

#include "weft/models/internal/stored_tensors.h"
#include "weft/models/pretrained.h"

namespace weft::models {

using NamedTensors = std::map<std::string, Tensor>;

// Decides as transformers does. A config that ties the head is wrong if the file has two different
// matrices, and a file with one may hold it under either name.
bool has_tied_head(const GptConfig& config, StoredTensors& stored);
bool has_tied_head(const LlamaConfig& config, StoredTensors& stored);

// The parameter that weft knows by this name and shape.
Tensor take_parameter(const GptConfig& config, StoredTensors& stored, const std::string& name,
                      const Shape& shape);
Tensor take_parameter(const LlamaConfig& config, StoredTensors& stored, const std::string& name,
                      const Shape& shape);
Tensor take_parameter(const VitConfig& config, StoredTensors& stored, const std::string& name,
                      const Shape& shape);

// The other way.
void put_parameter(const GptConfig& config, NamedTensors& stored, const std::string& name,
                   const Tensor& value);
void put_parameter(const LlamaConfig& config, NamedTensors& stored, const std::string& name,
                   const Tensor& value);
void put_parameter(const VitConfig& config, NamedTensors& stored, const std::string& name,
                   const Tensor& value);

}  // namespace weft::models
