#include "weft/models/image.h"

#include <algorithm>

#include "weft/models/internal/magick.h"
#include "weft/models/internal/support.h"

namespace weft::models {
namespace {

using magick::kMaxPixels;
using magick::Picture;

void check_sizes(const Image& image) {
  if (image.channels < 1 || image.height < 1 || image.width < 1 ||
      1.0 * image.height * image.width > kMaxPixels ||
      1.0 * image.channels * image.height * image.width != image.pixels.size()) {
    fail("an image of [", image.channels, ", ", image.height, ", ", image.width, "] cannot have ",
         image.pixels.size(), " bytes");
  }
}

// Runs an operation of GraphicsMagick that gives [height, width], on three channels at a time.
template <typename Operation>
Image transform(const Image& image, int64_t height, int64_t width, Operation operation) {
  if (height < 1 || width < 1 || 1.0 * height * width > kMaxPixels) {
    fail("cannot resize an image to ", width, " x ", height, " pixels");
  }
  Image result{image.channels, height, width};
  result.pixels.resize(image.channels * height * width);
  magick::Calls calls;
  for (int64_t first = 0; first < image.channels; first += 3) {
    const int64_t count = std::min<int64_t>(3, image.channels - first);
    const auto planes = [&](auto& of) {
      const int64_t plane = of.height * of.width;
      return std::span(of.pixels).subspan(first * plane, count * plane);
    };
    const Picture before = calls.from_planes(planes(image), image.height, image.width);
    calls.to_planes(*operation(calls, *before), planes(result));
  }
  return result;
}

Image filter(const Image& image, int64_t height, int64_t width, FilterTypes type) {
  if (image.height == height && image.width == width) return image;
  return transform(image, height, width, [&](magick::Calls& calls, const ::Image& picture) {
    return calls.own(magick::library().ResizeImage(&picture, width, height, type, /*blur=*/1,
                                                   calls.exception()));
  });
}

// For filters that overshoot. Each pass clips, so their order matters, and Pillow goes across
// first.
Image filter_across_then_down(const Image& image, int64_t height, int64_t width, FilterTypes type) {
  return filter(filter(image, image.height, width, type), height, width, type);
}

// Between two pixels, GraphicsMagick takes the first and Pillow the second.
Image nearest_pixels(Image image, int64_t height, int64_t width) {
  std::ranges::reverse(image.pixels);
  image = filter(image, height, width, PointFilter);
  std::ranges::reverse(image.pixels);
  return image;
}

Image center_crop(const Image& image, int64_t size) {
  // The shift rounds down, for an image that is smaller than the crop too.
  const int64_t top = (image.height - size) >> 1, left = (image.width - size) >> 1;
  return transform(image, size, size, [&](magick::Calls& calls, ::Image& picture) {
    return calls.place(picture, size, size, -top, -left);
  });
}

void blend_with_white(Image& image) {
  const int64_t plane = image.alpha.size();
  if (plane == 0) return;
  if (plane != image.height * image.width) fail("an image's alpha needs a byte for each pixel");
  for (int64_t i = 0; i < image.pixels.size(); ++i) {
    const int alpha = image.alpha[i % plane];
    image.pixels[i] = (alpha * image.pixels[i] + (255 - alpha) * 255 + 127) / 255;
  }
}

}  // namespace

Image resize(Image image, int64_t height, int64_t width, Resample resample) {
  check_sizes(image);
  image.alpha.clear();
  if (image.height == height && image.width == width) return image;
  switch (resample) {
    case Resample::nearest:
      return nearest_pixels(std::move(image), height, width);
    case Resample::bilinear:
      return filter(image, height, width, TriangleFilter);
    case Resample::bicubic:
      return filter_across_then_down(image, height, width, CatromFilter);
    case Resample::lanczos:
      return filter_across_then_down(image, height, width, LanczosFilter);
  }
  fail("resize: no filter has the number ", static_cast<int>(resample));
}

Image with_channels(Image image, int64_t channels) {
  check_sizes(image);
  if (image.channels == channels) return image;
  const int64_t plane = image.height * image.width;
  std::vector<uint8_t>& pixels = image.pixels;
  if (image.channels == 1 && channels == 3) {
    pixels.resize(3 * plane);
    for (int64_t i = plane; i < 3 * plane; ++i) pixels[i] = pixels[i - plane];
  } else if (image.channels == 3 && channels == 1) {
    for (int64_t i = 0; i < plane; ++i) {  // The luma of ITU-R BT.601.
      pixels[i] =
          (299 * pixels[i] + 587 * pixels[plane + i] + 114 * pixels[2 * plane + i] + 500) / 1000;
    }
    pixels.resize(plane);
  } else {
    fail("cannot turn an image with ", image.channels, " channels into one with ", channels);
  }
  image.channels = channels;
  return image;
}

Image preprocess(Image image, int64_t channels, int64_t size, const Preprocessing& steps) {
  check_sizes(image);
  if (steps.alpha_on_white) blend_with_white(image);
  image = with_channels(std::move(image), channels);
  if (steps.resize) {
    int64_t height = steps.height != 0 ? steps.height : size;
    int64_t width = steps.width != 0 ? steps.width : size;
    if (steps.shortest_edge != 0) {
      const int64_t shortest = std::min(image.height, image.width);
      height = steps.shortest_edge * image.height / shortest;
      width = steps.shortest_edge * image.width / shortest;
    }
    image = resize(std::move(image), height, width, steps.resample);
  }
  if (image.height == size && image.width == size) return image;
  if (steps.center_crop) return center_crop(image, size);
  fail("the model takes ", size, " x ", size, " pixels, and its preprocessor leaves this image at ",
       image.width, " x ", image.height, ", since ",
       steps.resize ? R"(its "size" is not cropped by "do_center_crop")"
                    : R"("do_resize" is false)");
}

}  // namespace weft::models
