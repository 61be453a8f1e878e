// An image model's preprocessor_config.json.

#pragma once

#include "weft/models/internal/json.h"
#include "weft/models/pretrained.h"

namespace weft::models {

// Sets the model's preprocessing and the scale of its pixels. It must have its image size already.
void read_preprocessor(const Json& json, ImageModel& model);
Json write_preprocessor(const ImageModel& model);

}  // namespace weft::models
