#include "weft/models/internal/magick.h"

#include <dlfcn.h>

#include <algorithm>
#include <clocale>

#include "weft/models/internal/support.h"

namespace weft::magick {
namespace {

// The layout of the headers' structs depends on both numbers in the name.
constexpr char kLibrary[] = "libGraphicsMagick-Q16.so.3";
static_assert(QuantumDepth == 16);

constexpr int kQuantaPerByte = MaxRGB / 255;
constexpr Quantum PixelPacket::* kChannels[] = {&PixelPacket::red, &PixelPacket::green,
                                                &PixelPacket::blue};

uint8_t to_byte(Quantum quantum) { return (quantum + kQuantaPerByte / 2) / kQuantaPerByte; }

// The program's signal handlers, locale and number of OpenMP threads stay as they are.
void initialize(const Library& magick) {
  const std::string locale = std::setlocale(LC_ALL, nullptr);
  const int threads = magick.get_max_threads ? magick.get_max_threads() : 1;
  ExceptionInfo exception;
  magick.GetExceptionInfo(&exception);
  const bool done = magick.InitializeMagickEx(nullptr, MAGICK_OPT_NO_SIGNAL_HANDER, &exception);
  magick.DestroyExceptionInfo(&exception);
  if (magick.set_num_threads) magick.set_num_threads(threads);
  std::setlocale(LC_ALL, locale.c_str());
  if (!done) fail("GraphicsMagick did not start");
}

Library load() {
  void* handle = dlopen(kLibrary, RTLD_NOW | RTLD_LOCAL);
  if (handle == nullptr) {
    fail("images need GraphicsMagick (Debian's libgraphicsmagick-q16-3): ", dlerror());
  }
  const auto find = [&]<typename F>(F*& function, const char* name) {
    function = reinterpret_cast<F*>(dlsym(handle, name));
    return function != nullptr;
  };
  Library magick;
#define WEFT_FIND(name) \
  if (!find(magick.name, #name)) fail(kLibrary, " lacks " #name);
  WEFT_MAGICK_FUNCTIONS(WEFT_FIND)
#undef WEFT_FIND
  find(magick.get_max_threads, "omp_get_max_threads");
  find(magick.set_num_threads, "omp_set_num_threads");
  initialize(magick);
  return magick;
}

}  // namespace

const Library& library() {
  static const Library magick = load();
  return magick;
}

Calls::Calls() {
  library().GetExceptionInfo(&exception_);
  if (library().get_max_threads) saved_threads_ = library().get_max_threads();
  if (saved_threads_ != 1) library().set_num_threads(1);
}

Calls::~Calls() {
  if (saved_threads_ != 1) library().set_num_threads(saved_threads_);
  library().DestroyExceptionInfo(&exception_);
}

void Calls::check(bool succeeded) const {
  if (!succeeded) fail("GraphicsMagick failed: ", reason());
}

Picture Calls::own(::Image* result) const {
  check(result != nullptr);
  return Picture(result);
}

Picture Calls::from_planes(std::span<const uint8_t> planes, int64_t height, int64_t width) {
  Picture picture = own(library().AllocateImage(nullptr));
  picture->rows = height;
  picture->columns = width;
  picture->background_color = {};
  const int64_t channels = std::ssize(planes) / (height * width);
  for (int64_t y = 0; y < height; ++y) {
    PixelPacket* row = library().SetImagePixelsEx(picture.get(), 0, y, width, 1, &exception_);
    check(row != nullptr);
    std::fill_n(row, width, PixelPacket{});
    for (int64_t channel = 0; channel < channels; ++channel) {
      const uint8_t* bytes = &planes[(channel * height + y) * width];
      for (int64_t x = 0; x < width; ++x) row[x].*kChannels[channel] = bytes[x] * kQuantaPerByte;
    }
    check(library().SyncImagePixelsEx(picture.get(), &exception_));
  }
  return picture;
}

void Calls::to_planes(const ::Image& picture, std::span<uint8_t> planes, std::span<uint8_t> alpha) {
  const int64_t height = picture.rows, width = picture.columns;
  const int64_t channels = std::ssize(planes) / (height * width);
  for (int64_t y = 0; y < height; ++y) {
    const PixelPacket* row = library().AcquireImagePixels(&picture, 0, y, width, 1, &exception_);
    check(row != nullptr);
    for (int64_t channel = 0; channel < channels; ++channel) {
      uint8_t* bytes = &planes[(channel * height + y) * width];
      for (int64_t x = 0; x < width; ++x) bytes[x] = to_byte(row[x].*kChannels[channel]);
    }
    if (alpha.empty()) continue;
    // GraphicsMagick's "opacity" is 0 where a pixel is opaque.
    for (int64_t x = 0; x < width; ++x) alpha[y * width + x] = 255 - to_byte(row[x].opacity);
  }
}

Picture Calls::place(::Image& picture, int64_t height, int64_t width, int64_t top, int64_t left) {
  const RectangleInfo canvas{.width = static_cast<size_t>(width),
                             .height = static_cast<size_t>(height),
                             .x = left,
                             .y = top};
  picture.compose = CopyCompositeOp;
  return own(library().ExtentImage(&picture, &canvas, &exception_));
}

}  // namespace weft::magick
