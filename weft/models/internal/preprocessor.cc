#include "weft/models/internal/preprocessor.h"

#include <algorithm>

namespace weft::models {
namespace {

constexpr int64_t kMaxSide = 1 << 14;

// What the processor's class takes for a key that is missing. Other classes have other steps.
Json defaults_of(const Json& json) {
  const char* key = member(json, "image_processor_type").is_null() ? "feature_extractor_type"
                                                                   : "image_processor_type";
  const Json& name = member(json, key);
  if (name.is_null()) return Json::object();
  for (const std::string kind :
       {"FeatureExtractor", "ImageProcessor", "ImageProcessorFast", "ImageProcessorPil"}) {
    if (name == "ViT" + kind) return Json::object();
    if (name == "DeiT" + kind) {
      return {{"size", 256}, {"resample", 3}, {"do_center_crop", true}, {"crop_size", 224}};
    }
  }
  refuse_setting(key, name);
}

int64_t side_of(const std::string& key, const Json& side) {
  if (!side.is_number_integer() || side < 1 || side > kMaxSide) {
    fail("the preprocessor's \"", key, "\" needs whole numbers from 1 to ", kMaxSide, ", not ",
         side.dump());
  }
  return side;
}

// From a number, [height, width] or {"height": ..., "width": ...}.
std::pair<int64_t, int64_t> rectangle_of(const std::string& key, const Json& size) {
  if (!size.is_structured()) return {side_of(key, size), side_of(key, size)};
  if (size.size() != 2) refuse_setting(key, size);
  if (size.is_array()) return {side_of(key, size[0]), side_of(key, size[1])};
  if (!size.contains("height") || !size.contains("width")) refuse_setting(key, size);
  return {side_of(key, size["height"]), side_of(key, size["width"])};
}

void read_resizing(const Json& json, Preprocessing& steps) {
  const Json size = without_nulls(member(json, "size"));
  if (size.size() == 1 && size.contains("shortest_edge")) {
    steps.shortest_edge = side_of("size", size["shortest_edge"]);
  } else if (size.is_number() && !flag(json, "default_to_square", true)) {
    steps.shortest_edge = side_of("size", size);
  } else if (!size.is_null()) {
    std::tie(steps.height, steps.width) = rectangle_of("size", size);
  }
  if (const Json& filter = member(json, "resample"); !filter.is_null()) {
    if (!filter.is_number_integer() || filter < 0 || filter > static_cast<int>(Resample::bicubic)) {
      refuse_setting("resample", filter);
    }
    steps.resample = filter.get<Resample>();
  }
}

Preprocessing read_steps(const Json& json, int64_t size) {
  Preprocessing steps{.alpha_on_white = flag(json, "do_convert_rgb"),
                      .resize = flag(json, "do_resize", true),
                      .center_crop = flag(json, "do_center_crop")};
  if (steps.resize) read_resizing(json, steps);
  const auto refuse_size = [&](const std::string& key) {
    fail("the preprocessor's \"", key, "\" is ", member(json, key).dump(),
         ", and the model's \"image_size\" is ", size);
  };
  if (steps.center_crop) {
    const Json crop = without_nulls(member(json, "crop_size"));
    if (rectangle_of("crop_size", crop) != std::pair(size, size)) refuse_size("crop_size");
  } else {
    for (int64_t side : {steps.height, steps.width, steps.shortest_edge}) {
      if (side != 0 && side != size) refuse_size("size");
    }
  }
  return steps;
}

// One number, or one for each channel.
void read_per_channel(const Json& json, const std::string& key, std::vector<float>& values) {
  const Json& given = member(json, key);
  if (given.is_null()) return;
  values.clear();
  for (const Json& value : given) {
    if (!value.is_number() || (key == "image_std" && value == 0)) refuse_setting(key, given);
    values.push_back(value);
  }
}

void read_pixel_scale(const Json& json, VitConfig& config) {
  if (!flag(json, "do_rescale", true)) {
    config.pixel_scale = 1;
  } else if (const Json& factor = member(json, "rescale_factor"); !factor.is_null()) {
    if (!factor.is_number()) refuse_setting("rescale_factor", factor);
    config.pixel_scale = factor;
  }
  if (flag(json, "do_normalize", true)) {
    read_per_channel(json, "image_mean", config.pixel_mean);
    read_per_channel(json, "image_std", config.pixel_stddev);
  } else {
    config.pixel_mean = {0};
    config.pixel_stddev = {1};
  }
}

}  // namespace

void read_preprocessor(const Json& given, ImageModel& model) {
  Json json = defaults_of(given);
  json.update(without_nulls(given));
  require_setting(json, "auto_map", {});
  require_setting(json, "do_pad", false);
  model.preprocessing = read_steps(json, model.config.image_size);
  read_pixel_scale(json, model.config);
}

Json write_preprocessor(const ImageModel& model) {
  const Preprocessing& steps = model.preprocessing;
  const int64_t size = model.config.image_size;
  const Json rectangle = {{"height", steps.height != 0 ? steps.height : size},
                          {"width", steps.width != 0 ? steps.width : size}};
  return {
      {"do_convert_rgb", steps.alpha_on_white},
      {"do_resize", steps.resize},
      {"size", steps.shortest_edge != 0 ? Json{{"shortest_edge", steps.shortest_edge}} : rectangle},
      {"resample", steps.resample},
      {"do_center_crop", steps.center_crop},
      {"crop_size", size},
      {"rescale_factor", model.config.pixel_scale},
      {"image_mean", model.config.pixel_mean},
      {"image_std", model.config.pixel_stddev}};
}

}  // namespace weft::models
