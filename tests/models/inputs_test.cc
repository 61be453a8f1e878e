#include <future>

#include "gmock/gmock.h"

#include "tests/scratch_folder.h"
#include "weft/core/save.h"
#include "weft/models/loader.h"
#include "weft/models/tokenizer.h"

namespace weft::models {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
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
