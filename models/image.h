// Images as bytes on the host, for a loader's function to put into batches.

#ifndef WEFT_MODELS_IMAGE_H_
#define WEFT_MODELS_IMAGE_H_

#include <cstdint>
#include <string>
#include <vector>

namespace weft::models {

struct Image {
  int64_t channels = 0;
  int64_t height = 0;
  int64_t width = 0;
  std::vector<uint8_t> pixels;  // [channels, height, width]
};

// Reads PNG, JPEG, BMP, GIF or PNM of up to 2^28 pixels, as grey (1 channel) or RGB (3).
// Transparency is dropped, and a photograph is turned upright as its Exif data says.
Image read_image(const std::string& path, int64_t channels = 3);

// Throws what read_image would for a fault in the file's header, which is all that it reads.
void check_image(const std::string& path);

// Bilinear, and averaged over each pixel's area where it shrinks.
Image resize(Image image, int64_t height, int64_t width);

// From grey to RGB or back.
Image with_channels(Image image, int64_t channels);

}  // namespace weft::models

#endif  // WEFT_MODELS_IMAGE_H_
