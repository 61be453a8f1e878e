#include "weft/models/image.h"

#include <stb/stb_image.h>
#include <stb/stb_image_resize.h>

#include <algorithm>
#include <climits>
#include <memory>

#include "weft/models/internal/support.h"
#include "weft/runtime/file.h"
#include "weft/runtime/status.h"

namespace weft::models {
namespace {

using namespace std::string_view_literals;

constexpr int64_t kMaxPixels = 1 << 28;

[[noreturn]] void refuse(const std::string& path, const std::string& cause) {
  fail("cannot read the image ", path, ": ", cause);
}

void check_header(const std::string& path, bool known, int64_t height, int64_t width) {
  if (!known) refuse(path, "it is damaged, or not PNG, JPEG, BMP, GIF or PNM");
  // A BMP whose rows run downwards has a negative height.
  if (const int64_t pixels = std::abs(height * width); pixels == 0 || pixels > kMaxPixels) {
    refuse(path, absl::StrCat("it has ", width, " x ", height, " pixels; the limit is 2^28"));
  }
}

void check_sizes(const Image& image) {
  if (image.channels < 1 || image.height < 1 || image.width < 1 ||
      1.0 * image.height * image.width > kMaxPixels ||
      1.0 * image.channels * image.height * image.width != image.pixels.size()) {
    fail("an image of [", image.channels, ", ", image.height, ", ", image.width, "] cannot have ",
         image.pixels.size(), " bytes");
  }
}

// The unsigned integer at `at`, or 0 if it lies outside.
size_t integer_at(std::string_view bytes, size_t at, int size, bool big_endian = true) {
  if (at + size > bytes.size()) return 0;
  size_t value = 0;
  for (int i = 0; i < size; ++i) {
    value = value << 8 | static_cast<uint8_t>(bytes[at + (big_endian ? i : size - 1 - i)]);
  }
  return value;
}

// stb makes up the missing pixels of these two uncompressed formats.
bool is_cut_short(std::string_view file, int64_t height, int64_t width, int64_t channels) {
  if (file.starts_with("BM")) return file.size() < integer_at(file, 2, 4, /*big_endian=*/false);
  const size_t header = absl::StrCat("P5 ", width, " ", height, " 1 ").size();
  return file.starts_with('P') && file.size() < header + height * width * channels;
}

// Exif numbers the eight ways to store a picture from 1, which is upright.
int exif_orientation(std::string_view jpeg) {
  constexpr size_t kOrientationTag = 0x112;
  constexpr size_t kFieldBytes = 12;
  if (!jpeg.starts_with("\xff\xd8")) return 1;
  // Application segments come first, each a marker from FFE0 to FFEF and its length.
  for (size_t at = 2; integer_at(jpeg, at, 2) >> 4 == 0xffe;
       at += 2 + integer_at(jpeg, at + 2, 2)) {
    if (!jpeg.substr(std::min(at + 4, jpeg.size())).starts_with("Exif\0\0"sv)) continue;
    const std::string_view tiff = jpeg.substr(at + 10);
    const auto read = [&](size_t offset, int size) {
      return integer_at(tiff, offset, size, tiff.starts_with("MM"));
    };
    const size_t fields = read(4, 4);
    for (size_t i = 0; i < read(fields, 2); ++i) {
      const size_t field = fields + 2 + i * kFieldBytes;
      if (read(field, 2) != kOrientationTag) continue;
      const size_t orientation = read(field + 8, 2);
      return orientation >= 1 && orientation <= 8 ? orientation : 1;
    }
  }
  return 1;
}

// Interleaved RGB rows, as stored, to upright planes.
Image upright(const uint8_t* rgb, int64_t height, int64_t width, int orientation) {
  const bool transposed = orientation >= 5;
  const bool from_right = orientation == 2 || orientation == 3 || orientation >= 7;
  const bool from_bottom =
      orientation == 3 || orientation == 4 || orientation == 6 || orientation == 7;
  Image image{3, transposed ? width : height, transposed ? height : width};
  image.pixels.resize(3 * height * width);
  for (int64_t row = 0; row < height; ++row) {
    const int64_t y = from_bottom ? height - 1 - row : row;
    for (int64_t column = 0; column < width; ++column) {
      const int64_t x = from_right ? width - 1 - column : column;
      const int64_t at = transposed ? x * height + y : y * width + x;
      for (int channel = 0; channel < 3; ++channel) {
        image.pixels[channel * height * width + at] = *rgb++;
      }
    }
  }
  return image;
}

// Resamples one plane, with zeros around it.
std::vector<float> filter(const std::vector<float>& plane, int height, int width, int new_height,
                          int new_width) {
  std::vector<float> result(int64_t{new_height} * new_width);
  const bool done =
      stbir_resize_float_generic(plane.data(), width, height, 0, result.data(), new_width,
                                 new_height, 0, 1, STBIR_ALPHA_CHANNEL_NONE, 0, STBIR_EDGE_ZERO,
                                 STBIR_FILTER_TRIANGLE, STBIR_COLORSPACE_LINEAR, nullptr);
  if (!done) fail("out of memory while resizing an image");
  return result;
}

}  // namespace

Image read_image(const std::string& path, int64_t channels) {
  const std::string file = value_or_throw(read_file(path));
  if (file.empty()) refuse(path, "the file is empty");
  if (file.size() > INT_MAX) refuse(path, "the file is over 2 GB");
  const auto* bytes = reinterpret_cast<const stbi_uc*>(file.data());
  int width = 0, height = 0, stored = 0;
  const bool known = stbi_info_from_memory(bytes, file.size(), &width, &height, &stored);
  check_header(path, known, height, width);
  if (is_cut_short(file, height, width, stored)) refuse(path, "it is damaged or truncated");
  const std::unique_ptr<stbi_uc, decltype(&stbi_image_free)> rgb(
      stbi_load_from_memory(bytes, file.size(), &width, &height, &stored, 3), stbi_image_free);
  if (!rgb) refuse(path, absl::StrCat("it is damaged or truncated (", stbi_failure_reason(), ")"));
  return with_channels(upright(rgb.get(), height, width, exif_orientation(file)), channels);
}

void check_image(const std::string& path) {
  if (value_or_throw(InputFile::open(path)).size() == 0) refuse(path, "the file is empty");
  int width = 0, height = 0, stored = 0;
  const bool known = stbi_info(path.c_str(), &width, &height, &stored);
  check_header(path, known, height, width);
}

Image resize(Image image, int64_t height, int64_t width) {
  check_sizes(image);
  if (image.height == height && image.width == width) return image;
  if (height < 1 || width < 1 || 1.0 * height * width > kMaxPixels) {
    fail("cannot resize an image to ", width, " x ", height, " pixels");
  }
  // Dividing by what a white image gives leaves out the filter's part beyond the edge, as Pillow
  // does.
  const std::vector<float> across =
      filter(std::vector<float>(image.width, 1), 1, image.width, 1, width);
  const std::vector<float> down =
      filter(std::vector<float>(image.height, 1), image.height, 1, height, 1);
  Image resized{image.channels, height, width};
  const int64_t plane = image.height * image.width;
  for (auto at = image.pixels.begin(); at != image.pixels.end(); at += plane) {
    const std::vector<float> sums =
        filter({at, at + plane}, image.height, image.width, height, width);
    for (int64_t y = 0; y < height; ++y) {
      for (int64_t x = 0; x < width; ++x) {
        resized.pixels.push_back(
            std::min(sums[y * width + x] / (down[y] * across[x]) + 0.5f, 255.0f));
      }
    }
  }
  return resized;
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

}  // namespace weft::models
