// Images as bytes on the host, for a loader's function to put into batches. GraphicsMagick decodes
// and resizes them, on the calling thread. It is loaded when it is first needed.

#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace weft::models {

struct Image {
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint8_t> pixels;      // [channels, height, width]
  std::vector<uint8_t> alpha = {};  // [height, width], or empty. Only preprocess() looks at it.
};

// Reads PNG, JPEG, WebP, TIFF, BMP, GIF, PNM or TGA of up to 2^28 pixels, as grey (1 channel) or
// RGB (3). It takes the first frame, scales the samples from their full range to 8 bits, and turns
// the picture upright as its Exif data says. A damaged or truncated file is an error.
Image read_image(const std::string& path, int64_t channels = 3);

// Throws what read_image would for a fault in the file's header, and decodes no pixels.
void check_image(const std::string& path);

// Pillow's filters, with its numbers. All but the first average over an area where they shrink.
enum class Resample { nearest = 0, lanczos = 1, bilinear = 2, bicubic = 3 };

Image resize(Image image, int64_t height, int64_t width, Resample resample = Resample::bilinear);

// From grey to RGB or back.
Image with_channels(Image image, int64_t channels);

// How an image becomes a model's square input. By default it is stretched.
struct Preprocessing {
  bool alpha_on_white = false;  // Otherwise transparency is ignored.
  bool resize = true;
  int64_t height = 0, width = 0;  // To resize to. 0 is the model's size.
  int64_t shortest_edge = 0;      // If not 0, replaces those two and keeps the aspect ratio.
  Resample resample = Resample::bilinear;
  bool center_crop = false;  // To the model's size, after resizing. It pads with black.
};

// Gives [channels, size, size], or throws if the steps leave another size.
Image preprocess(Image image, int64_t channels, int64_t size, const Preprocessing& steps = {});

}  // namespace weft::models
