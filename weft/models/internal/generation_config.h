// A text model's generation_config.json.

#pragma once

#include "weft/models/internal/json.h"
#include "weft/models/pretrained.h"

namespace weft::models {

// Older folders keep the same keys in config.json.
GenerationConfig read_generation_config(const Json& json);

// Leaves out the keys that weft does not implement.
Json write_generation_config(const GenerationConfig& config);

}  // namespace weft::models
