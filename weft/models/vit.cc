#include "weft/models/vit.h"

#include <algorithm>

#include "weft/core/ops.h"
#include "weft/core/scope.h"
#include "weft/models/internal/refuse.h"

namespace weft::models {
namespace {

void validate(const VitConfig& config) {
  constexpr int64_t kMaxImageSize = 1 << 14;
  constexpr int64_t kMaxChannels = 1 << 10;
  if (config.image_size < 1 || config.image_size > kMaxImageSize || config.channels < 1 ||
      config.channels > kMaxChannels) {
    refuse("a ViT takes up to ", kMaxChannels, " channels of up to ", kMaxImageSize,
           " pixels a side, not ", config.channels, " of ", config.image_size);
  }
  if (config.patch_size < 1 || config.image_size % config.patch_size != 0) {
    refuse("an image size of ", config.image_size, " cannot be divided into patches of ",
           config.patch_size);
  }
  if (config.classes < 1) refuse("a ViT needs at least one class");
  for (size_t count : {config.pixel_mean.size(), config.pixel_stddev.size()}) {
    if (count == 1 || count == config.channels) continue;
    refuse("the pixel mean and deviation need 1 or ", config.channels, " values, not ", count);
  }
}

// Broadcasts over [B, C, H, W]. Equal values stay a constant.
Tensor per_channel(const std::vector<float>& values) {
  if (std::ranges::count(values, values[0]) == values.size()) return Tensor(values[0]);
  return tensor(values, {std::ssize(values), 1, 1});
}

// [B, C, H, W] -> [B, 1 + patches, width]
Tensor embed_patches(const VitConfig& config, const VitParams& params, Tensor images,
                     std::optional<DType> compute_dtype) {
  const Scope scope("embedding");
  if (images.dtype() == u8) {
    images = (astype(images, f32) * config.pixel_scale - per_channel(config.pixel_mean)) /
             per_channel(config.pixel_stddev);
  }
  const int64_t batch = images.dim(0);
  const int64_t side = config.patch_size;
  const int64_t grid = config.image_size / side;
  Tensor x = reshape(images, {batch, config.channels, grid, side, grid, side});
  x = reshape(transpose(x, {0, 2, 4, 1, 3, 5}),
              {batch, grid * grid, config.channels * side * side});
  x = nn::linear(params.patches, astype(x, compute_dtype.value_or(params.patches.w.dtype())));
  const Tensor first = broadcast_to(params.class_token, {batch, 1, config.transformer.width});
  return concatenate({first, astype(x, first.dtype())}, 1) + params.positions.table;
}

}  // namespace

VitParams init_vit(const nn::Initializer& init, const VitConfig& config) {
  validate(config);
  const int64_t width = config.transformer.width;
  const int64_t grid = config.image_size / config.patch_size;
  const int64_t patch_values = config.channels * config.patch_size * config.patch_size;
  return {.patches = nn::init_linear(init, patch_values, width),
          .class_token = init({width}, 0, 0.02),
          // Strong enough to be told apart beside the patches, whose deviation is near 1.
          .positions = nn::init_embedding(init, 1 + grid * grid, width, 0.3),
          .transformer = nn::init_transformer(init, config.transformer),
          .norm = nn::init_layer_norm(init, width),
          .head = nn::init_linear(init, width, config.classes, 0.02)};
}

Tensor vit(const VitConfig& config, const VitParams& params, const Operand& input,
           const nn::ForwardOptions& options) {
  const CallSite site("vit", input.where());
  const Tensor images = input.value();
  validate(config);
  const int64_t size = config.image_size;
  if (images.rank() != 4 || images.shape() != Shape{images.dim(0), config.channels, size, size} ||
      (images.dtype() != u8 && !is_float(images.dtype()))) {
    refuse("expected u8 or float images [batch, ", config.channels, ", ", size, ", ", size,
           "], not ", type_string(images));
  }
  Tensor x = embed_patches(config, params, images, options.compute_dtype);
  x = nn::transformer(config.transformer, params.transformer, x, {}, options);
  const Scope scope("head");
  x = squeeze(slice(x, 1, 0, 1), 1);  // [B, width]
  return nn::linear(params.head, nn::layer_norm(params.norm, x, config.transformer.norm_epsilon));
}

}  // namespace weft::models
