// The commands obey a Hugging Face folder's settings, before fine-tuning and after it.

#include <cmath>

#include "gmock/gmock.h"

#include "tests/train/process.h"
#include "weft/core/save.h"

namespace weft {
namespace {

namespace fs = std::filesystem;
using ::testing::FloatNear;
using ::testing::Pointwise;

// Leaves the weights as they are, and saves them in "tuned".
const Words kFineTune = {"train",     "--json",    "--weights=model",   "--data=data",
                         "--batch=1", "--steps=0", "--checkpoint=tuned"};

TEST(Pretrained, GenerateTakesItsDefaultsFromTheModel) {
  const ScratchFolder folder;
  fs::copy("tests/models/data/gpt", folder / "model");
  folder.write("model/generation_config.json",
               R"({"bos_token_id": 7, "do_sample": false, "max_new_tokens": 3})");
  folder.write("data", std::string(200, '?'));
  ASSERT_EQ(weft(folder, kFineTune + Words{"--seq=4"}).status, 0);

  const Words generate = {"generate", "--json", "--runtime=reference"};
  const auto given =
      weft(folder, generate + Words{"--weights=model", "--temperature=0", "--tokens=4"}).json();
  const auto adopted = weft(folder, generate + Words{"--weights=tuned"}).json();
  std::vector<int> greedy = given["tokens"];
  ASSERT_EQ(greedy.size(), 4);
  greedy.pop_back();
  EXPECT_EQ(adopted["tokens"], greedy);
  EXPECT_EQ(adopted["prompt_tokens"], std::vector{7});
}

TEST(Pretrained, LoraResumesAndExportsWithOnlyItsMatricesChanged) {
  const ScratchFolder folder;
  fs::copy("tests/models/data/qwen2", folder / "model");
  std::string text;
  for (int i = 0; i < 60; ++i) text += "warp and weft, ";
  folder.write("data", text);
  const Words train = {
      "train",     "--json",  "--weights=model",     "--data=data", "--lora=2",
      "--batch=2", "--seq=8", "--schedule=constant", "--warmup=0",  "--learning_rate=0.03"};
  const auto loss_after = [&](const Words& more) {
    const Ended ended = weft(folder, train + more);
    EXPECT_EQ(ended.status, 0) << ended.err;
    return ended.json()["held_out_loss"].get<double>();
  };
  const double early = loss_after({"--steps=3", "--checkpoint=resumed"});
  const double late = loss_after({"--steps=12", "--checkpoint=whole"});
  EXPECT_LT(late, early - 0.5);
  EXPECT_EQ(loss_after({"--steps=12", "--checkpoint=resumed", "--resume"}), late);

  ASSERT_EQ(weft(folder, {"export", "--weights=whole", "--output=tuned"}).status, 0);
  EXPECT_NE(weft(folder, {"export", "--weights=model", "--output=tuned"}).status, 0);
  const Ended merged = weft(folder, {"train", "--json", "--weights=tuned", "--data=data",
                                     "--batch=2", "--seq=8", "--steps=0", "--checkpoint=merged"});
  EXPECT_NEAR(merged.json()["held_out_loss"].get<double>(), late, 1e-4);

  ASSERT_EQ(weft(folder, {"export", "--weights=model", "--output=untuned"}).status, 0);
  const auto before = load_tensors(folder / "untuned/model.safetensors");
  for (const auto& [name, after] : load_tensors(folder / "tuned/model.safetensors")) {
    EXPECT_EQ(after.to_vector<float>() != before.at(name).to_vector<float>(),
              name.ends_with("proj.weight"))
        << name;
  }
}

TEST(Pretrained, TrainAndClassifyCropAsThePreprocessorSays) {
  const ScratchFolder folder;
  fs::copy("tests/models/data/vit", folder / "model");
  folder.write("model/preprocessor_config.json",
               R"({"do_resize": false, "do_center_crop": true, "crop_size": 8})");
  // Above and below the 8 x 8 pixels that count are four rows that do not.
  const std::string middle = std::string(32, 'a') + std::string(32, '~'), border(32, '\xff');
  folder.write("middle.pgm", "P5 8 8 255\n" + middle);
  folder.write("tall.pgm", "P5 8 16 255\n" + border + middle + border);
  const std::vector<uint8_t> tall = [&] {
    const std::string bytes = border + middle + border;
    return std::vector<uint8_t>(bytes.begin(), bytes.end());
  }();
  save(folder / "data", std::map<std::string, Tensor>{{"images", tensor(tall, {1, 16, 8})},
                                                      {"labels", tensor({4})},
                                                      {"test_images", tensor(tall, {1, 16, 8})},
                                                      {"test_labels", tensor({4})}});
  const double loss = weft(folder, kFineTune).json()["held_out_loss"];

  weft(folder, {"classify", "--weights=tuned", "--logits=logits", "middle.pgm", "tall.pgm"});
  const std::vector<float> both = load_tensors(folder / "logits").at("logits").to_vector<float>();
  const std::vector<float> logits(both.begin(), both.begin() + 5);
  EXPECT_THAT(std::vector(both.begin() + 5, both.end()), Pointwise(FloatNear(1e-6), logits));
  double total = 0;
  for (float logit : logits) total += std::exp(logit);
  EXPECT_NEAR(loss, std::log(total) - logits[4], 1e-4);
}

}  // namespace
}  // namespace weft
