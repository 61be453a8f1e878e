// The vision transformer: square patches and a class token, whose output is classified.

#pragma once

#include "weft/models/transformer.h"

namespace weft::models {

// By default ViT-Base/16.
struct VitConfig {
  int64_t image_size = 224;
  int64_t patch_size = 16;
  int64_t channels = 3;
  int64_t classes = 1000;
  nn::TransformerConfig transformer = {.layers = 12, .width = 768, .heads = 12, .hidden = 3072};
  // For each channel, or one for all, after a byte is multiplied by `pixel_scale`.
  std::vector<float> pixel_mean = {0.5};
  std::vector<float> pixel_stddev = {0.5};
  double pixel_scale = 1.0 / 255;
};

struct VitParams {
  nn::Linear patches;
  Tensor class_token;  // [width]
  nn::Embedding positions;
  nn::Transformer transformer;
  nn::LayerNorm norm;
  nn::Linear head;
  WEFT_FIELDS(patches, class_token, positions, transformer, norm, head);
};

VitParams init_vit(const nn::Initializer& init, const VitConfig& config);

// Images [batch, channels, size, size] -> logits [batch, classes]. Pixels in u8 are normalised
// here; floats must be so already.
Tensor vit(const VitConfig& config, const VitParams& params, const Operand& images,
           const nn::ForwardOptions& options = {});

}  // namespace weft::models
