#include <stb/stb_image_write.h>

#include <future>

#include "gmock/gmock.h"
#include "scratch_folder.h"

#include "weft/core/save.h"
#include "weft/models/image.h"
#include "weft/models/loader.h"
#include "weft/models/tokenizer.h"
#include "weft/runtime/file.h"

namespace weft::models {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using ::testing::ThrowsMessage;

TEST(Tokenizer, MatchesHuggingFaces) {
  const Tokenizer tokenizer = Tokenizer::from_folder("tests/models/data/gpt").value();
  const std::string file = "tests/models/data/gpt/expected.safetensors";
  const Metadata texts = load_metadata(file);
  ASSERT_EQ(texts.size(), 6);
  for (const auto& [key, text] : texts) {
    const std::vector<int32_t> tokens = tokenizer.encode(text);
    EXPECT_EQ(tokens, load_tensors(file).at(key).to_vector<int32_t>()) << text;
    EXPECT_EQ(tokenizer.decode(tokens), text);
  }
  for (char letter : {'a', ' '}) {
    const std::string word(50'000, letter);
    EXPECT_EQ(tokenizer.decode(tokenizer.encode(word)), word);
  }
  EXPECT_THAT([&] { tokenizer.encode("a\xff"); }, ThrowsMessage<Error>(HasSubstr("UTF-8")));
}

TEST(Tokenizer, ReadsAVocabularyAndMergesSavedOnWindows) {
  const Tokenizer whole = Tokenizer::from_folder("tests/models/data/gpt").value();
  const std::string json = whole.to_json();
  const size_t vocabulary = json.find("\"vocab\":") + 8;
  const ScratchFolder folder;
  EXPECT_FALSE(Tokenizer::from_folder(folder.path()));
  folder.write("vocab.json", json.substr(vocabulary, json.find("},\"normalizer") - vocabulary));
  folder.write("merges.txt", "\uFEFF#version: 0.2\r\na a\r\n");
  const Tokenizer tokenizer = Tokenizer::from_folder(folder.path()).value();
  EXPECT_THAT(tokenizer.encode("aaa<|endoftext|>"),
              ElementsAre(whole.encode("aa")[0], whole.encode("a")[0], whole.end_of_text()));
  folder.write("merges.txt", "q q\n");
  EXPECT_THAT([&] { Tokenizer::from_folder(folder.path()); },
              ThrowsMessage<Error>(HasSubstr("lacks 'qq'")));
}

TEST(Image, ReadsPlanesInColourOrGrey) {
  const ScratchFolder folder;
  const uint8_t rgba[] = {255, 0, 0, 255, 10, 20, 30, 7};
  stbi_write_png((folder / "a.png").c_str(), 2, 1, 4, rgba, 0);
  EXPECT_THAT(read_image(folder / "a.png").pixels, ElementsAre(255, 10, 0, 20, 0, 30));
  EXPECT_THAT(read_image(folder / "a.png", 1).pixels, ElementsAre(76, 18));
}

TEST(Image, ResizesAsPillowDoes) {
  const auto within_one = testing::FloatNear(1);
  const auto row = [](const Image& image) {
    return std::vector<float>(image.pixels.begin(), image.pixels.end());
  };
  const Image squares{1, 1, 12, {0, 1, 4, 9, 16, 25, 36, 49, 64, 81, 100, 121}};
  EXPECT_THAT(row(resize(squares, 1, 5)), Pointwise(within_one, {1, 11, 31, 63, 102}));
  EXPECT_THAT(row(resize({1, 1, 3, {0, 100, 40}}, 1, 7)),
              Pointwise(within_one, {0, 14, 57, 100, 74, 49, 40}));
}

// 24 x 16 pixels, black but for a white square at the top left.
std::string corner_jpeg(const ScratchFolder& folder) {
  uint8_t grey[16][24] = {};
  for (int y = 0; y < 8; ++y) std::fill_n(grey[y], 8, 255);
  stbi_write_jpg((folder / "a.jpg").c_str(), 24, 16, 1, grey, 95);
  return *read_file(folder / "a.jpg");
}

TEST(Image, TurnsAPhotographUpright) {
  const ScratchFolder folder;
  const std::string jpeg = corner_jpeg(folder);
  for (char orientation = 1; orientation <= 8; ++orientation) {
    const std::string exif = "\xff\xe1\0\x1e"s +
                             "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0"s + orientation +
                             "\0\0"s;
    const Image image =
        read_image(folder.write("b.jpg", jpeg.substr(0, 2) + exif + jpeg.substr(2)), 1);
    EXPECT_EQ(image.width, orientation <= 4 ? 24 : 16);
    const int64_t clockwise[] = {0, image.width - 1, 383, 384 - image.width};
    EXPECT_GT(image.pixels[clockwise[(orientation - 1) % 4]], 200) << int{orientation};
  }
}

TEST(Image, NamesAnUnreadableFile) {
  const ScratchFolder folder;
  const std::string jpeg = corner_jpeg(folder);
  const std::pair<std::string, std::string> cases[] = {
      {"", "the file is empty"},
      {"<html>Not found</html>", "it is damaged, or not PNG"},
      {jpeg.substr(0, jpeg.size() - 12), "it is damaged or truncated"},
      {"P5 4 4 255\nabc", "it is damaged or truncated"},
      {"P5 30000 30000 255\n", "it has 30000 x 30000 pixels"}};
  for (const auto& [contents, cause] : cases) {
    EXPECT_THAT([&] { read_image(folder.write("bad", contents)); },
                ThrowsMessage<Error>(HasSubstr("/bad: " + cause)));
  }
}

TEST(Loader, GivesEveryBatchInOrderAndThenTheError) {
  for (int prefetch : {0, 1, 5}) {
    Loader squares([](int64_t i) { return i * i; }, {.start = 2, .stop = 5, .prefetch = prefetch});
    for (int64_t want : {4, 9, 16}) EXPECT_EQ(squares.next(), want);
    EXPECT_FALSE(squares.next());
    EXPECT_FALSE(squares.next());

    Loader failing([](int64_t i) { return i < 1 ? i : throw Error("bad"); },
                   {.prefetch = prefetch});
    EXPECT_EQ(failing.next(), 0);
    EXPECT_THROW(failing.next(), Error);
    EXPECT_FALSE(failing.next());
  }
}

TEST(Loader, WorksAheadByItselfAndNoFurther) {
  std::promise<void> reached;
  int64_t last = -1;
  {
    const Loader endless(
        [&](int64_t i) {
          if (i == 2) reached.set_value();
          return last = i;
        },
        {.prefetch = 3});
    reached.get_future().wait();
  }
  EXPECT_EQ(last, 2);
}

}  // namespace
}  // namespace weft::models
