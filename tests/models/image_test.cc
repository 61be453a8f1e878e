// tools/scripts/pin_inputs.py wrote data/images.safetensors: files, and the pixels that Pillow
// finds in them.

#include "weft/models/image.h"

#include <clocale>
#include <csignal>
#include <cstdlib>

#include "gmock/gmock.h"

#include "tests/scratch_folder.h"
#include "weft/core/save.h"
#include "weft/runtime/io/file.h"

namespace weft::models {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using ::testing::ThrowsMessage;

struct Sample {
  std::string file;
  Tensor pixels;
};

std::map<std::string, Sample> samples() {
  std::map<std::string, Sample> by_name;
  for (const auto& [key, value] : load_tensors("tests/models/data/images.safetensors")) {
    Sample& sample = by_name[key.substr(key.find('/') + 1)];
    if (key.starts_with("file/")) {
      sample.file.assign(value.data<uint8_t>().begin(), value.data<uint8_t>().end());
    } else {
      sample.pixels = value;
    }
  }
  return by_name;
}

std::vector<float> values(const Image& image) { return {image.pixels.begin(), image.pixels.end()}; }

TEST(Image, DecodesEveryFormatDepthAndOrientationAsPillowDoes) {
  const ScratchFolder folder;
  ASSERT_GT(samples().size(), 60);
  for (const auto& [name, sample] : samples()) {
    SCOPED_TRACE(name);
    check_image(folder.write(name, sample.file));
    const Image image = read_image(folder / name);
    ASSERT_EQ((Shape{image.channels, image.height, image.width}), sample.pixels.shape());
    EXPECT_THAT(values(image), Pointwise(FloatNear(1), sample.pixels.to_vector<float>()));
  }
}

TEST(Image, ACutFileIsRefusedUnlessItHasEveryPixel) {
  const ScratchFolder folder;
  for (const auto& [name, sample] : samples()) {
    // A number that is cut short is still a number.
    if (name.starts_with("orientation") || name == "text.pgm") continue;
    const Image whole = read_image(folder.write(name, sample.file));
    for (int64_t size = sample.file.size() - 1; size > 0;
         size -= 1 + (sample.file.size() - size) / 4) {
      try {
        const Image cut = read_image(folder.write(name, sample.file.substr(0, size)));
        EXPECT_EQ(cut.pixels, whole.pixels) << name << " cut to " << size;
      } catch (const Error& error) {
        EXPECT_THAT(error.what(), HasSubstr(name + ": it is damaged"));
      }
    }
  }
}

TEST(Image, ReadsPlanesInColourOrGrey) {
  const ScratchFolder folder;
  const std::string path = folder.write("a.ppm", "P6 2 1 255\n\xff\0\0\x0a\x14\x1e"s);
  EXPECT_THAT(read_image(path).pixels, ElementsAre(255, 10, 0, 20, 0, 30));
  EXPECT_THAT(read_image(path, 1).pixels, ElementsAre(76, 18));
}

TEST(Image, AFilesNameIsOnlyAName) {
  const ScratchFolder folder;
  for (const char* name : {"a.jpg", "xc:red", "a.png[3]", "@list", "-", "%d*.gz", "\xe9.tga"}) {
    EXPECT_THAT(read_image(folder.write(name, "P5 1 1 255\nx"), 1).pixels, ElementsAre('x'))
        << name;
  }
}

TEST(Image, FindsAHeaderAtTheEndOfALargeFile) {
  const ScratchFolder folder;
  std::string tiff = samples().at("lzw.tiff").file;
  // Moves a copy of the directory 128 kB on. The offset is in bytes 4 to 7, least first.
  const std::string directory = tiff.substr(static_cast<uint8_t>(tiff[4]));
  ASSERT_EQ(tiff.substr(5, 3), "\0\0\0"s);
  tiff.replace(4, 4, "\0\0\2\0"s).resize(1 << 17);
  EXPECT_NO_THROW(check_image(folder.write("a.tif", tiff + directory)));
  EXPECT_THROW(check_image(folder.write("a.tif", tiff)), Error);
}

TEST(Image, NamesAnUnreadableFile) {
  const ScratchFolder folder;
  const std::pair<std::string, std::string> cases[] = {
      {"", "the file is empty"},
      {"<html>Not found</html>", "it is damaged, or not PNG"},
      {"<?xml version='1.0'?><svg width='2' height='2'/>", "it is damaged, or not PNG"},
      {"%!PS-Adobe-3.0\nshowpage\n", "it is damaged, or not PNG"},
      {"P5 30000 30000 255\n", "it has 30000 x 30000 pixels"},
      {samples().at("P.gif").file.replace(6, 4, "\xff\xff\xff\xff"),
       "it has 65535 x 65535 pixels"}};
  for (const auto& [contents, cause] : cases) {
    const std::string path = folder.write("bad", contents);
    EXPECT_THAT([&] { read_image(path); }, ThrowsMessage<Error>(HasSubstr("/bad: " + cause)));
    EXPECT_THAT([&] { check_image(path); }, ThrowsMessage<Error>(HasSubstr("/bad: " + cause)));
  }
}

TEST(Image, ResizesAsPillowDoes) {
  const Image squares{1, 1, 12, {0, 1, 4, 9, 16, 25, 36, 49, 64, 81, 100, 121}};
  EXPECT_THAT(values(resize(squares, 1, 5)), Pointwise(FloatNear(1), {1, 11, 31, 63, 102}));
  EXPECT_THAT(values(resize({1, 1, 3, {0, 100, 40}}, 1, 7)),
              Pointwise(FloatNear(1), {0, 14, 57, 100, 74, 49, 40}));
  EXPECT_THAT(resize({4, 1, 2, {0, 2, 10, 12, 20, 22, 30, 32}}, 1, 1).pixels,
              ElementsAre(1, 11, 21, 31));
}

// For a process that has not met an image yet.
bool loads_late_and_leaves_the_process_alone() {
  const auto is_loaded = [] {
    return read_file("/proc/self/maps")->find("Magick") != std::string::npos;
  };
  setenv("LC_ALL", "C.UTF-8", 1);
  if (is_loaded()) return false;
  resize({1, 1, 1, {0}}, 2, 2);
  return is_loaded() && std::signal(SIGINT, SIG_DFL) == SIG_DFL &&
         std::setlocale(LC_ALL, nullptr) == "C"s;
}

TEST(Image, TheLibraryIsLoadedByTheFirstImage) {
  GTEST_FLAG_SET(death_test_style, "threadsafe");
  EXPECT_EXIT((std::signal(SIGINT, SIG_DFL), std::exit(!loads_late_and_leaves_the_process_alone())),
              testing::ExitedWithCode(0), "");
}

}  // namespace
}  // namespace weft::models
