#include "tools/train/dataset.h"

#include <zlib.h>

#include <numeric>

#include "gmock/gmock.h"

#include "tests/scratch_folder.h"
#include "tools/io/printable_text.h"
#include "weft/core/save.h"
#include "weft/runtime/io/file.h"

namespace weft::train {
namespace {

using namespace std::string_literals;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::ThrowsMessage;
using Arrays = std::map<std::string, Tensor>;

TEST(Order, EachEpochVisitsEveryExampleOnceInANewOrder) {
  for (int64_t size : {1, 2, 16, 17, 1000}) {
    std::vector<int64_t> all(size), epochs[2];
    std::iota(all.begin(), all.end(), 0);
    for (int64_t i = 0; i < 2 * size; ++i) epochs[i / size].push_back(shuffled_index(i, size, 7));
    for (const auto& epoch : epochs) EXPECT_TRUE(std::ranges::is_permutation(epoch, all));
    if (size > 2) EXPECT_NE(epochs[0], epochs[1]);
  }
}

TEST(TextData, AFolderIsItsTextsInOrder) {
  const ScratchFolder folder;
  folder.write("b/inner.md", "\xff\xfez\0"s);
  folder.write("a.txt", "x\r\ny");
  folder.write(".git/config", "hidden");
  folder.write("c.bin", "\1\2\3\0\0\4\5"s);
  const models::Tokenizer bytes;
  EXPECT_EQ(bytes.decode(read_tokens(folder.path(), bytes).train), "x\ny\nz");
}

TEST(TextData, AFolderSkipsNoTextThatItCannotDecode) {
  const ScratchFolder folder;
  folder.write("a.md", "\xd3\xf2\xee\xea");
  folder.write("b.md", "\xef\xbb\xbfé");
  folder.write("c.png", "\x89PNG\x98\0"s);
  const models::Tokenizer bytes;
  const auto read = [&](const std::string& encoding) {
    return bytes.decode(read_tokens(folder.path(), bytes, encoding).train);
  };
  EXPECT_EQ(read("cp1251"), "Уток\né");
  EXPECT_THAT([&] { read(""); }, ThrowsMessage<Error>(HasSubstr("a.md: byte 0xD3 at offset 0")));
  folder.write("d.TXT", "a\0b\0"s);
  EXPECT_THAT([&] { read("cp1251"); }, ThrowsMessage<Error>(HasSubstr("0x00 at offset 1")));
}

TEST(TextData, NoTrainingWindowReachesIntoTheHeldOutEnd) {
  TokenData tokens{.train = std::vector<int32_t>(100)};
  std::iota(tokens.train.begin(), tokens.train.end(), 0);
  const Dataset data = text_dataset(tokens, 3, 100, /*overlapping=*/true);
  const Batch last = data.train.gather({{data.train.size - 1}});
  EXPECT_THAT(last.inputs.data<int32_t>(), ElementsAre(86, 87, 88));
  EXPECT_THAT(last.labels.data<int32_t>(), ElementsAre(87, 88, 89));
  EXPECT_EQ(data.held_out.size, 3);
  EXPECT_THAT(data.held_out.gather({{0, 2}}).inputs.data<int32_t>(),
              ElementsAre(90, 91, 92, 96, 97, 98));
  EXPECT_THAT([&] { text_dataset(tokens, 3, 99, true); },
              ThrowsMessage<Error>(HasSubstr("token 99")));
}

TEST(TextData, RowsAreExamples) {
  const ScratchFolder folder;
  save(folder / "a.safetensors", Arrays{{"tokens", tensor<uint16_t>({1, 2, 3, 4, 5, 6}, {2, 3})}});
  const Dataset data = text_dataset(read_tokens(folder / "a.safetensors", {}), 2, 7, true);
  EXPECT_EQ(data.train.size, 2);
  EXPECT_THAT(data.train.gather({{1}}).labels.data<int32_t>(), ElementsAre(5, 6));
}

TEST(ImageData, ArraysMayHaveTheirChannelsFirstOrLast) {
  const ScratchFolder folder;
  const auto first_image = [&](const Tensor& images) {
    save(folder / "a", Arrays{{"images", images}, {"labels", tensor({1})}});
    return read_images(folder / "a").train.image(0).pixels;
  };
  const std::vector<uint8_t> bytes = {1, 2, 3, 4, 5, 6};
  EXPECT_EQ(first_image(tensor(bytes, {1, 3, 1, 2})), bytes);
  EXPECT_THAT(first_image(tensor(bytes, {1, 2, 1, 3})), ElementsAre(1, 4, 2, 5, 3, 6));
  EXPECT_THAT(first_image(tensor({0.2f, 1.0f}, {1, 1, 2})), ElementsAre(51, 255));
  EXPECT_THAT([&] { first_image(tensor({-1.0f}, {1, 1, 1})); },
              ThrowsMessage<Error>(HasSubstr("holds -1")));
  EXPECT_THAT([&] { first_image(tensor(bytes, {2, 1, 3})); },
              ThrowsMessage<Error>(HasSubstr("2 images")));
}

TEST(ImageData, IdxFilesMayBeCompressed) {
  const ScratchFolder folder;
  const std::string images = "\0\0\x08\3\0\0\0\2\0\0\0\1\0\0\0\2abcd"s;
  const std::string path = folder / "train-images-idx3-ubyte.gz";
  gzFile file = gzopen(path.c_str(), "wb");
  gzwrite(file, images.data(), images.size());
  gzclose(file);
  folder.write("train-labels-idx1-ubyte", "\0\0\x08\1\0\0\0\2\4\0"s);
  const ImageData data = read_images(folder.path());
  EXPECT_EQ(data.classes, 5);
  EXPECT_THAT(data.train.image(1).pixels, ElementsAre('c', 'd'));

  const std::string packed = *read_file(path);
  for (size_t size = 0; size < packed.size(); ++size) {
    EXPECT_THROW((void)read_idx(folder.write("cut", packed.substr(0, size))), Error) << size;
  }
}

TEST(ImageData, FoldersMayNameTheirOwnSplit) {
  const ScratchFolder folder;
  for (const char* name : {"train/bus/1.PGM", "train/car/deep/1.pgm", "test/car/1.pgm"}) {
    folder.write(name, "P5 1 1 255\nx");
  }
  folder.write("train/bus/Thumbs.db", "");
  folder.write("train/bus/._1.PGM", "");
  const ImageData data = read_images(folder.path());
  EXPECT_THAT(data.names, ElementsAre("bus", "car"));
  EXPECT_THAT(data.train.labels, ElementsAre(0, 1));
  EXPECT_THAT(data.held_out.labels, ElementsAre(1));
}

// Of a folder with one image in each of `subfolders`.
ImageData read_layout(const std::vector<std::string>& subfolders) {
  const ScratchFolder folder;
  for (const std::string& name : subfolders) folder.write(name + "/1.pgm", "P5 1 1 255\nx");
  return read_images(folder.path());
}

TEST(ImageData, SplitsAreKnownByTheirUsualNames) {
  const std::pair<std::string, std::string> kNames[] = {{"Train", "Test"},
                                                        {"TRAIN", "VAL"},
                                                        {"train", "Validation"},
                                                        {"Training", "Testing"},
                                                        {"training_set", "test_set"},
                                                        {"Training Data", "Dev Data"},
                                                        {"trainset", "evalset"},
                                                        {"TrainImages", "TestImages"},
                                                        {"train2017", "val2017"},
                                                        {"seg_train", "seg_test"}};
  for (const auto& [train, held_out] : kNames) {
    SCOPED_TRACE(train);
    const ImageData data = read_layout({train + "/bus", train + "/car", held_out + "/car", "new"});
    EXPECT_THAT(data.names, ElementsAre("bus", "car"));
    EXPECT_THAT(data.train.labels, ElementsAre(0, 1));
    EXPECT_THAT(data.held_out.labels, ElementsAre(1));
  }
  EXPECT_THAT(read_layout({"Train/a", "Train/b", "Test/a", "Valid/b"}).held_out.labels,
              ElementsAre(1));
  EXPECT_THAT(read_layout({"Train/a", "Train/b", "Test"}).names, ElementsAre("a", "b"));
}

TEST(ImageData, AClassMayHaveTheNameOfASplit) {
  EXPECT_THAT(read_layout({"Bus", "Train"}).names, ElementsAre("Bus", "Train"));
  EXPECT_THAT(read_layout({"freight train", "test tube"}).names,
              ElementsAre("freight train", "test tube"));
}

TEST(ImageData, SplitsNeverBecomeClasses) {
  const auto expect_refusal = [](const std::vector<std::string>& layout, const char* cause) {
    EXPECT_THAT([&] { read_layout(layout); }, ThrowsMessage<Error>(HasSubstr(cause)));
  };
  expect_refusal({"Train", "Test"}, "Train is the split to train on");
  expect_refusal({"train/a", "test1/a"}, "train is the split to train on");
  expect_refusal({"Val/a", "Val/b", "Test/a"}, "has the splits Test, Val");
  expect_refusal({"train/a", "train/b", "Train/a"}, "has the splits Train, train");
  expect_refusal({"train/steam", "train/diesel", "bus"}, "may be a class beside bus");
}

TEST(PrintableText, JoinsPiecesAndReplacesWhatIsNotText) {
  PrintableText text;
  EXPECT_EQ(text.add("a\xf0\x9f"), "a");
  EXPECT_EQ(text.add("\xa7\xb5\n"), "🧵\n");
  EXPECT_EQ(PrintableText::of("\x1b[\xe2\x82z\xc3"), "\uFFFD[\uFFFDz\uFFFD");
}

}  // namespace
}  // namespace weft::train
