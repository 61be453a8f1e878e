// GraphicsMagick's C interface. The library brings some forty others with it, so it is loaded by
// the first image rather than with the program.

#pragma once

#include <magick/api.h>

#include <cstdint>
#include <memory>
#include <span>
#include <string>

namespace weft::magick {

inline constexpr int64_t kMaxPixels = 1 << 28;

// clang-format off
#define WEFT_MAGICK_FUNCTIONS(X)                                                                 \
  X(AcquireImagePixels) X(AllocateImage) X(AutoOrientImage) X(BlobToImage) X(CloneImageInfo)     \
  X(DestroyExceptionInfo) X(DestroyImageInfo) X(DestroyImageList) X(ExtentImage)                 \
  X(GetExceptionInfo) X(GetImageAttribute) X(GetImageProfile) X(GetMagickFileFormat)             \
  X(InitializeMagickEx) X(PingBlob) X(ResizeImage) X(SetImagePixelsEx) X(SetImageProfile)        \
  X(SyncImagePixelsEx) X(TransformColorspace)
// clang-format on

struct Library {
#define WEFT_DECLARE(name) decltype(&::name) name = nullptr;
  WEFT_MAGICK_FUNCTIONS(WEFT_DECLARE)
#undef WEFT_DECLARE
  // From its OpenMP runtime, if it has one. Both act on the calling thread alone.
  int (*get_max_threads)() = nullptr;
  void (*set_num_threads)(int) = nullptr;
};

// Throws if it is not installed.
const Library& library();

struct Destroy {
  void operator()(::Image* image) const { library().DestroyImageList(image); }
  void operator()(ImageInfo* info) const { library().DestroyImageInfo(info); }
};
using Picture = std::unique_ptr<::Image, Destroy>;

// Calls of the library on one thread, and their worst error or warning. OpenMP is off meanwhile,
// since its threads would spin on the cores that the model needs.
class Calls {
 public:
  Calls();
  Calls(const Calls&) = delete;
  ~Calls();

  ExceptionInfo* exception() { return &exception_; }
  std::string reason() const { return exception_.reason ? exception_.reason : "no reason given"; }

  // Takes the result of a call, or throws that call's error.
  Picture own(::Image* result) const;

  // Between pictures and one to three planes of [height, width] bytes.
  Picture from_planes(std::span<const uint8_t> planes, int64_t height, int64_t width);
  void to_planes(const ::Image& picture, std::span<uint8_t> planes, std::span<uint8_t> alpha = {});

  // A canvas of the background colour, with the picture's corner at (`top`, `left`).
  Picture place(::Image& picture, int64_t height, int64_t width, int64_t top, int64_t left);

 private:
  void check(bool succeeded) const;

  ExceptionInfo exception_;
  int saved_threads_ = 1;
};

}  // namespace weft::magick
