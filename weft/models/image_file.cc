// read_image and check_image. GraphicsMagick gets a file's bytes and never its name, in which it
// would see options, and only if they begin as an ordinary raster format does.

#include <algorithm>
#include <cstdio>
#include <cstdlib>

#include "absl/strings/match.h"

#include "weft/models/image.h"
#include "weft/models/internal/magick.h"
#include "weft/models/internal/support.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"

namespace weft::models {
namespace {

using namespace std::string_view_literals;
using magick::library;
using magick::Picture;

constexpr int64_t kMaxFileBytes = int64_t{1} << 31;
// A JPEG's size follows its Exif data, which may take 64 kB.
constexpr int64_t kHeaderBytes = 80 << 10;

constexpr std::string_view kFormats[] = {"BIGTIFF", "BMP", "GIF", "JPEG", "PAM", "PBM",
                                         "PGM",     "PNG", "PPM", "TIFF", "WEBP"};

// Quirks of some cameras and editors, after which libjpeg still finds every pixel.
constexpr const char* kHarmlessJpegWarnings[] = {"extraneous bytes before marker",
                                                 "unknown JFIF revision", "Invalid SOS parameters"};

const unsigned char* bytes_of(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

// GraphicsMagick 1.3.40 skips a PNG's eXIf chunk.
std::string_view exif_chunk(std::string_view png) {
  constexpr size_t kSignature = 8, kHead = 8, kChecksum = 4;
  for (size_t at = kSignature; at + kHead <= png.size();) {
    size_t length = 0;
    for (uint8_t byte : png.substr(at, 4)) length = length << 8 | byte;
    const std::string_view type = png.substr(at + 4, 4);
    if (type == "eXIf") return png.substr(at + kHead, length);
    if (type == "IEND") break;
    at += kHead + length + kChecksum;
  }
  return {};
}

// A file's first frame. Errors say what is wrong with "it".
class Decoder {
 public:
  Decoder(std::string_view bytes, const std::string& path)
      : bytes_(bytes), format_(find_format(path)) {}

  // Whether the header is whole. Throws if it describes an image that is too large.
  bool check_header() const {
    magick::Calls calls;
    const Picture header = call(library().PingBlob, calls);
    if (!header) return false;
    const auto [height, width] = canvas_of(*header);
    if (height * width == 0 || 1.0 * height * width > magick::kMaxPixels) {
      fail("it has ", width, " x ", height, " pixels; the limit is 2^28");
    }
    return true;
  }

  Image decode() const {
    if (!check_header()) fail("it is damaged or truncated");
    magick::Calls calls;
    Picture picture = call(library().BlobToImage, calls);
    check_is_whole(picture, calls);
    convert_to_rgb(*picture);
    if (const auto [height, width] = canvas_of(*picture);
        height != picture->rows || width != picture->columns) {
      picture->background_color.opacity = TransparentOpacity;
      picture = calls.place(*picture, height, width, picture->page.y, picture->page.x);
    }
    if (const OrientationType stored = orientation_of(*picture); stored > TopLeftOrientation) {
      picture = calls.own(library().AutoOrientImage(picture.get(), stored, calls.exception()));
    }
    Image image{3, static_cast<int64_t>(picture->rows), static_cast<int64_t>(picture->columns)};
    image.pixels.resize(3 * image.height * image.width);
    if (picture->matte) image.alpha.resize(image.height * image.width);
    calls.to_planes(*picture, image.pixels, image.alpha);
    return image;
  }

 private:
  std::string find_format(const std::string& path) const {
    if (bytes_.empty()) fail("the file is empty");
    magick::Calls calls;
    char format[MaxTextExtent] = {};
    library().GetMagickFileFormat(bytes_of(bytes_), bytes_.size(), format, sizeof format,
                                  calls.exception());
    if (std::ranges::count(kFormats, format) != 0) return format;
    if (absl::EndsWithIgnoreCase(path, ".tga")) return "TGA";  // It has no signature.
    fail("it is damaged, or not PNG, JPEG, WebP, TIFF, BMP, GIF, PNM or TGA");
  }

  Picture call(decltype(&BlobToImage) read, magick::Calls& calls) const {
    const std::unique_ptr<ImageInfo, magick::Destroy> info(library().CloneImageInfo(nullptr));
    std::snprintf(info->filename, sizeof info->filename, "%s:", format_.c_str());
    info->subrange = 1;
    return Picture(read(info.get(), bytes_.data(), bytes_.size(), calls.exception()));
  }

  // A GIF's frame may cover only a part of its canvas.
  std::pair<int64_t, int64_t> canvas_of(const ::Image& frame) const {
    if (format_ != "GIF") return {frame.rows, frame.columns};
    return {std::max(frame.page.height, frame.page.y + frame.rows),
            std::max(frame.page.width, frame.page.x + frame.columns)};
  }

  // A decoder that makes up the missing pixels only warns. Other warnings are about metadata.
  void check_is_whole(const Picture& picture, magick::Calls& calls) const {
    const ExceptionType severity = calls.exception()->severity;
    if (severity == CorruptImageError ||
        (severity == CorruptImageWarning && !is_harmless(calls.reason()))) {
      fail("it is damaged or truncated");
    }
    if (!picture || severity >= ErrorException) {
      fail("it is damaged or truncated, or a kind of ", format_,
           " that GraphicsMagick does not decode (", calls.reason(), ")");
    }
  }

  bool is_harmless(const std::string& warning) const {
    const auto is_named = [&](const char* text) { return absl::StrContains(warning, text); };
    if (format_ != "JPEG" || std::ranges::none_of(kHarmlessJpegWarnings, is_named)) return false;
    // Only the first warning is kept, so one about a missing end would be lost.
    constexpr std::string_view kStartOfScan = "\xff\xda", kEndOfImage = "\xff\xd9";
    return bytes_.find(kEndOfImage, bytes_.rfind(kStartOfScan)) != std::string_view::npos;
  }

  static void convert_to_rgb(::Image& picture) {
    if (IsRGBColorspace(picture.colorspace)) return;
    if (!library().TransformColorspace(&picture, RGBColorspace)) {
      fail("its colours cannot be converted to RGB");
    }
  }

  OrientationType orientation_of(::Image& picture) const {
    if (picture.orientation != UndefinedOrientation) return picture.orientation;
    std::string_view exif = format_ == "PNG" ? exif_chunk(bytes_) : "";
    size_t size = 0;
    if (const unsigned char* profile = library().GetImageProfile(&picture, "EXIF", &size)) {
      exif = {reinterpret_cast<const char*>(profile), size};
    }
    if (exif.empty()) return UndefinedOrientation;
    // The library parses Exif data only behind this prefix, which PNG and WebP leave out.
    constexpr std::string_view kPrefix = "Exif\0\0"sv;
    if (!exif.starts_with(kPrefix)) {
      const std::string profile = std::string(kPrefix).append(exif);
      library().SetImageProfile(&picture, "EXIF", bytes_of(profile), profile.size());
    }
    const ImageAttribute* tag = library().GetImageAttribute(&picture, "EXIF:Orientation");
    const int number = tag && tag->value ? std::atoi(tag->value) : 0;
    return number >= TopLeftOrientation && number <= LeftBottomOrientation
               ? static_cast<OrientationType>(number)
               : UndefinedOrientation;
  }

  std::string_view bytes_;
  std::string format_;
};

std::string unreadable(const std::string& path) { return "cannot read the image " + path; }

InputFile open_image(const std::string& path) {
  InputFile file = value_or_throw(InputFile::open(path));
  if (file.size() >= kMaxFileBytes) fail(unreadable(path), ": the file is over 2 GB");
  return file;
}

}  // namespace

Image read_image(const std::string& path, int64_t channels) {
  std::string bytes = value_or_throw(open_image(path).read_rest());
  // The decoder of PNM as text needs white space after the last number too.
  if (bytes.starts_with("P2") || bytes.starts_with("P3")) bytes += '\n';
  return with_channels(blaming(unreadable(path), [&] { return Decoder(bytes, path).decode(); }),
                       channels);
}

void check_image(const std::string& path) {
  InputFile file = open_image(path);
  std::string bytes(std::min(file.size().value_or(kHeaderBytes), kHeaderBytes), '\0');
  bytes.resize(value_or_throw(file.read(bytes.data(), bytes.size())));
  blaming(unreadable(path), [&] {
    if (Decoder(bytes, path).check_header()) return;
    bytes += value_or_throw(file.read_rest());  // A TIFF's header may be at its end.
    if (!Decoder(bytes, path).check_header()) fail("it is damaged or truncated");
  });
}

}  // namespace weft::models
