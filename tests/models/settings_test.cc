// The settings of a Hugging Face folder. tools/scripts/pin_inputs.py wrote what transformers makes
// of them.

#include <fstream>

#include "gmock/gmock.h"
#include "nlohmann/json.hpp"

#include "tests/scratch_folder.h"
#include "weft/core/core.h"
#include "weft/models/generate.h"
#include "weft/runtime/io/file.h"

namespace weft::models {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Tensors = std::map<std::string, Tensor>;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using ::testing::ThrowsMessage;

const std::string kData = "tests/models/data/";

Tensor pinned(const std::string& model, const std::string& name) {
  return load_tensors(kData + model + "/expected.safetensors").at(name);
}

// A copy of a pinned model, in whose JSON files some keys are replaced.
class Variant : public ScratchFolder {
 public:
  Variant(const std::string& model, const Json& files) {
    fs::copy(kData + model, path());
    fs::remove(*this / "preprocessor_config.json");
    for (const auto& [name, changes] : files.items()) {
      Json json = Json::parse(read_file(*this / name).value_or("{}"));
      if (changes.is_null()) {
        split_tokenizer(json["model"]);
        continue;
      }
      json.update(changes);
      write(name, json.dump());
    }
  }

 private:
  void split_tokenizer(const Json& model) {
    fs::remove(*this / "tokenizer.json");
    write("vocab.json", model["vocab"].dump());
    std::string merges;
    for (const Json& pair : model["merges"]) {
      merges += pair[0].get<std::string>() + " " + pair[1].get<std::string>() + "\n";
    }
    write("merges.txt", merges);
  }
};

// The folder's model, and the same from a checkpoint.
template <typename Model>
std::vector<Model> loaded_and_saved(const Variant& folder, Model (*load)(const std::string&)) {
  const Model model = load(folder.path());
  save_model(folder / "saved", model);
  return {model, load(folder / "saved")};
}

TextModel load_gpt(const std::string& name) { return load_text_model(name); }

TEST(Settings, TheTokenizerGivesTheIdsOfTransformers) {
  std::ifstream lines(kData + "tokenizers.jsonl");
  int count = 0;
  for (std::string line; std::getline(lines, line); ++count) {
    const Json want = Json::parse(line);
    SCOPED_TRACE(want["files"].dump());
    for (const TextModel& model : loaded_and_saved({"gpt", want["files"]}, load_gpt)) {
      for (const auto& [text, ids] : want["ids"].items()) {
        EXPECT_EQ(model.tokenizer.encode(text), ids.get<std::vector<int32_t>>()) << text;
      }
      if (want["eos"].is_null()) continue;
      EXPECT_EQ(model.tokenizer.end_of_text(), want["eos"].get<int32_t>());
    }
  }
  EXPECT_GT(count, 15);
}

TEST(Settings, ThePreprocessorGivesThePixelsOfTransformers) {
  const std::string file = kData + "preprocessors.safetensors";
  const Tensors tensors = load_tensors(file);
  const std::span<const uint8_t> png = tensors.at("png").data<uint8_t>();
  ASSERT_GT(load_metadata(file).size(), 10);
  for (const auto& [key, settings] : load_metadata(file)) {
    SCOPED_TRACE(settings);
    const Variant folder("vit", {{"preprocessor_config.json", Json::parse(settings)}});
    const Image image = read_image(folder.write("a.png", std::string(png.begin(), png.end())));
    for (const ImageModel& model : loaded_and_saved(folder, load_image_model)) {
      const VitConfig& config = model.config;
      std::vector<float> values;
      for (uint8_t byte : preprocess(image, 3, 8, model.preprocessing).pixels) {
        values.push_back((byte * config.pixel_scale - config.pixel_mean[0]) /
                         config.pixel_stddev[0]);
      }
      const float one_level = 1.01 * config.pixel_scale / config.pixel_stddev[0];
      EXPECT_THAT(values, Pointwise(FloatNear(one_level), tensors.at(key).to_vector<float>()));
    }
  }
}

TEST(Settings, VitRescalesItsPixels) {
  // The pinned mean and deviation, on the scale of bytes.
  const Variant folder("vit", Json::parse(R"({"processor_config.json": {"image_processor":
      {"do_rescale": false, "image_mean": [102, 127.5, 153], "image_std": [51, 76.5, 63.75]}}})"));
  const ImageModel model = load_image_model(folder.path());
  const auto forward = jit([&](const Tensor& x) { return vit(model.config, model.params, x); });
  EXPECT_THAT(forward(pinned("vit", "inputs")).to_vector<float>(),
              Pointwise(FloatNear(2e-5), pinned("vit", "logits").to_vector<float>()));
}

TEST(Settings, AnImageThatIsNotResizedMustFit) {
  const Image image{1, 2, 3, std::vector<uint8_t>(6)};
  EXPECT_THAT([&] { preprocess(image, 1, 2, {.resize = false}); },
              ThrowsMessage<Error>(HasSubstr("\"do_resize\"")));
  EXPECT_THAT([&] { preprocess(image, 1, 2, {.shortest_edge = 2}); },
              ThrowsMessage<Error>(HasSubstr("at 3 x 2")));
}

TEST(Settings, AHeadOfItsOwnGivesTheLogitsWhateverTheConfigSays) {
  Tensors tensors = load_tensors(kData + "gpt/model.safetensors");
  tensors["lm_head.weight"] = -tensors.at("transformer.wte.weight");
  const std::vector<float> want = (-pinned("gpt", "logits")).to_vector<float>();
  for (bool tied : {false, true}) {
    const Variant folder("gpt", {{"config.json", {{"tie_word_embeddings", tied}}}});
    save(folder / "model.safetensors", tensors);
    const TextModel model = loaded_and_saved(folder, load_gpt).back();
    const auto forward = jit([&](const Tensor& x) { return gpt(model.config, model.params, x); });
    EXPECT_THAT(forward(pinned("gpt", "inputs")).to_vector<float>(),
                Pointwise(FloatNear(2e-5), want));
  }
}

TEST(Settings, ATiedHeadMayBeStoredUnderEitherNameOrBoth) {
  Tensors tensors = load_tensors(kData + "gpt/model.safetensors");
  const Tensor table = tensors["lm_head.weight"] = tensors.at("transformer.wte.weight");
  const Variant folder("gpt", Json::object());
  for (const char* missing : {"", "transformer.wte.weight"}) {
    tensors.erase(missing);
    save(folder / "model.safetensors", tensors);
    const TextModel model = load_text_model(folder.path());
    EXPECT_FALSE(model.params.head);
    EXPECT_EQ(model.params.tokens.table.to_vector<float>(), table.to_vector<float>());
  }
}

TEST(Settings, GenerationStopsAtAnEosToken) {
  const std::vector<int32_t> greedy = pinned("gpt", "greedy").to_vector<int32_t>();
  const auto other = std::ranges::find_if(greedy, [&](int32_t id) { return id != greedy[0]; });
  ASSERT_LT(other + 1, greedy.end());
  const Json first = {{"eos_token_id", greedy[0]}}, later = {{"eos_token_id", {50256, *other}}};
  const Variant folder("gpt", {{"config.json", first}, {"generation_config.json", later}});
  const TextModel model = loaded_and_saved(folder, load_gpt).back();
  EXPECT_EQ(generate(model, pinned("gpt", "prompt").to_vector<int32_t>(),
                     {.tokens = 12, .temperature = 0})
                .tokens,
            std::vector(greedy.begin(), other + 1));

  for (const TextModel& plain : loaded_and_saved({"gpt", {{"config.json", first}}}, load_gpt)) {
    EXPECT_TRUE(plain.is_eos(greedy[0]));
    EXPECT_FALSE(plain.is_eos(plain.tokenizer.end_of_text().value()));
  }
}

TEST(Settings, OnlyGenerationRefusesAWayToChooseTokens) {
  const auto with = [](const Json& settings) {
    return load_text_model(Variant("gpt", {{"generation_config.json", settings}}).path());
  };
  const std::vector<int32_t> prompt = {5};
  const TextModel beams = with({{"num_beams", 3}, {"length_penalty", 1.0}});
  EXPECT_THAT([&] { generate(beams, prompt, {.temperature = 0}); },
              ThrowsMessage<Error>(HasSubstr("implement \"num_beams\": 3, which")));
  const TextModel typical = with({{"typical_p", 0.9}});
  EXPECT_THAT([&] { generate(typical, prompt); }, ThrowsMessage<Error>(HasSubstr("typical_p")));
  EXPECT_NO_THROW(generate(typical, prompt, {.tokens = 0, .temperature = 0}));
}

TEST(Settings, TheModelsRepetitionPenaltyIsTheDefault) {
  const Variant folder("gpt", {{"generation_config.json", {{"repetition_penalty", 100}}}});
  const TextModel model = loaded_and_saved(folder, load_gpt).back();
  const auto distinct = [&](std::optional<double> penalty) {
    const GenerateOptions options{.tokens = 12, .temperature = 0, .repetition_penalty = penalty};
    const std::vector<int32_t> tokens = generate(model, std::vector{5}, options).tokens;
    return std::set(tokens.begin(), tokens.end()).size();
  };
  EXPECT_EQ(distinct({}), 12);
  EXPECT_LT(distinct(1), 12);
}

TEST(Settings, ConfigsMayUseOtherNames) {
  const Variant gpt("gpt", {{"config.json", {{"num_attention_heads", 2}}}});
  EXPECT_EQ(load_text_model(gpt.path()).config.transformer.heads, 2);
  const Variant vit("vit", {{"config.json", {{"id2label", nullptr}, {"num_labels", 5}}}});
  EXPECT_EQ(load_image_model(vit.path()).labels.back(), "LABEL_4");
}

TEST(Settings, WhatIsNotImplementedIsRefusedByName) {
  // The model, its file, the change, and what the error must name.
  const Json cases = Json::parse(R"([
    ["gpt", "config", {"tie_word_embeddings": false}, "lm_head.weight"],
    ["gpt", "config", {"is_causal": false}, "is_causal"],
    ["gpt", "config", {"scale_attn_weights": 0}, "scale_attn_weights"],
    ["gpt", "config", {"quantization_config": {"bits": 4}}, "quantization_config"],
    ["gpt", "config", {"auto_map": {"AutoModel": "own.Model"}}, "auto_map"],
    ["gpt", "config", {"tokenizer_class": "BertTokenizer"}, "tokenizer_class"],
    ["gpt", "adapter_config", {}, "adapter_config.json"],
    ["gpt", "generation_config", {"eos_token_id": "end"}, "eos_token_id"],
    ["gpt", "tokenizer", {"normalizer": {"type": "Precompiled"}}, "normalizer"],
    ["gpt", "tokenizer", {"pre_tokenizer": {"type": "Whitespace"}}, "pre_tokenizer"],
    ["gpt", "tokenizer", {"pre_tokenizer": {"type": "ByteLevel", "add_prefix_space": true}},
     "add_prefix_space"],
    ["gpt", "tokenizer", {"post_processor": {"type": "RobertaProcessing"}}, "post_processor"],
    ["gpt", "tokenizer", {"decoder": {"type": "Metaspace"}}, "decoder"],
    ["gpt", "tokenizer", {"model": {"vocab": {}, "dropout": 0.1}, "added_tokens": []}, "dropout"],
    ["gpt", "tokenizer_config", {"add_bos_token": true}, "add_bos_token"],
    ["gpt", "tokenizer_config", {"do_lower_case": true}, "do_lower_case"],
    ["gpt", "added_tokens", {"<a>": 400}, "'<a>' has the id 400"],
    ["llama", "config", {"hidden_act": "gelu"}, "hidden_act"],
    ["llama", "config", {"rope_parameters": {"rope_type": "yarn"}}, "yarn"],
    ["llama", "config", {"num_key_value_heads": 3}, "cannot share 3"],
    ["qwen2", "config", {"use_sliding_window": true}, "use_sliding_window"],
    ["qwen3", "config", {"model_type": "qwen3_moe"}, "qwen3_moe"],
    ["vit", "config", {"problem_type": "multi_label_classification"}, "problem_type"],
    ["vit", "config", {"head_dim": 4}, "head_dim"],
    ["vit", "preprocessor_config", {"size": 16}, "\"size\" is 16"],
    ["vit", "preprocessor_config", {"size": {"longest_edge": 8}}, "longest_edge"],
    ["vit", "preprocessor_config", {"do_center_crop": true, "crop_size": 4}, "crop_size"],
    ["vit", "preprocessor_config", {"resample": 5}, "resample"],
    ["vit", "preprocessor_config", {"do_pad": true}, "do_pad"],
    ["vit", "preprocessor_config", {"do_rescale": "no"}, "do_rescale"],
    ["vit", "preprocessor_config", {"image_std": [1, 0, 1]}, "image_std"],
    ["vit", "preprocessor_config", {"image_processor_type": "CLIPImageProcessor"}, "CLIP"]])");
  for (const Json& row : cases) {
    const Variant folder(row[0], {{row[1].get<std::string>() + ".json", row[2]}});
    const auto load = [&] {
      if (row[0] != "vit") load_any_text_model(folder.path());
      if (row[0] == "vit") load_image_model(folder.path());
    };
    EXPECT_THAT(load, ThrowsMessage<Error>(
                          AllOf(HasSubstr(folder.path()), HasSubstr(row[3].get<std::string>()))));
  }
}

// Version 1 trained it from a folder whose tokenizer has dropout, a post-processor that adds
// a token, and "lstrip" on <|endoftext|>. It used none of them.
TEST(Checkpoints, Version1KeepsTheTokenizerThatItWasTrainedWith) {
  const TextModel model = load_text_model(kData + "text_version1.safetensors");
  EXPECT_THAT(model.tokenizer.encode("a <|endoftext|>"), ElementsAre(65, 221, 0));
  EXPECT_TRUE(model.is_eos(0));
}

// Written by the second version of the format, which every later weft must read.
TEST(Checkpoints, Version2KeepsItsSettings) {
  const TextModel text = load_text_model(kData + "text_version2.safetensors");
  EXPECT_THAT(text.tokenizer.encode("a <|endoftext|>"), ElementsAre(0, 273, 0));
  EXPECT_THAT(text.generation.eos_tokens.value(), ElementsAre(7, 9));
  EXPECT_EQ(text.generation.temperature, 0.5);
  EXPECT_TRUE(text.params.head);

  const ImageModel image = load_image_model(kData + "image_version2.safetensors");
  EXPECT_EQ(image.preprocessing.shortest_edge, 5);
  EXPECT_EQ(image.preprocessing.resample, Resample::bicubic);
  EXPECT_TRUE(image.preprocessing.center_crop);
  EXPECT_EQ(image.config.pixel_scale, 0.01);
}

}  // namespace
}  // namespace weft::models
