// tools/scripts/pin_models.py wrote the models in data/, and the values expected of them, with
// PyTorch.

#include <cstdlib>

#include "gmock/gmock.h"

#include "tests/scratch_folder.h"
#include "weft/core/core.h"
#include "weft/models/generate.h"
#include "weft/optim/optimizers.h"
#include "weft/runtime/io/file.h"

namespace weft::models {
namespace {

namespace fs = std::filesystem;
using ::testing::AllOf;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using ::testing::ThrowsMessage;

const std::string kGpt = "tests/models/data/gpt";
const std::string kVit = "tests/models/data/vit";

Tensor pinned(const std::string& folder, const std::string& name) {
  return load_tensors(folder + "/expected.safetensors").at(name);
}

void expect_near(const Tensor& got, const Tensor& want, float tolerance) {
  ASSERT_EQ(got.shape(), want.shape());
  EXPECT_THAT(got.to_vector<float>(), Pointwise(FloatNear(tolerance), want.to_vector<float>()));
}

template <typename Params, typename Forward>
void expect_pytorchs_logits_and_losses(const std::string& folder, Params params, Forward forward) {
  const optim::AdamW adamw({.learning_rate = 0.01, .weight_decay = 0.1});
  const auto loss = [&](const Params& p) {
    const Tensor logits = forward(p, pinned(folder, "inputs"));
    return std::pair(mean(nn::cross_entropy(logits, pinned(folder, "labels"))), logits);
  };
  const auto step = jit([&](const Params& p, const optim::AdamWState<Params>& state) {
    const auto [results, grads] = value_and_grad(loss)(p);
    return std::pair(adamw.update(p, grads, state), results);
  });
  auto state = adamw.init(params);
  bool first = true;
  for (float want : pinned(folder, "losses").to_vector<float>()) {
    auto [next, results] = step(std::move(params), std::move(state));
    std::tie(params, state) = std::move(next);
    if (std::exchange(first, false)) expect_near(results.second, pinned(folder, "logits"), 2e-5);
    EXPECT_NEAR(results.first.template item<float>(), want, 2e-5);
  }
}

TEST(Gpt, MatchesPyTorchUnrolledAndScanned) {
  for (bool scan : {false, true}) {
    TextModel model = load_text_model(kGpt);
    model.params.transformer = with_scan(model.params.transformer, scan);
    expect_pytorchs_logits_and_losses(kGpt, model.params, [&](auto& p, const Tensor& tokens) {
      return gpt(model.config, p, tokens);
    });
  }
}

class Decoders : public testing::TestWithParam<std::string> {
 protected:
  const std::string folder_ = "tests/models/data/" + GetParam();
  const std::vector<int32_t> prompt_ = pinned(folder_, "prompt").to_vector<int32_t>();
};
INSTANTIATE_TEST_SUITE_P(Families, Decoders, testing::Values("llama", "qwen2", "qwen3"));

TEST_P(Decoders, TrainAsInPyTorch) {
  const LlamaModel model = load_llama_model(folder_);
  expect_pytorchs_logits_and_losses(folder_, model.params, [&](auto& p, const Tensor& tokens) {
    return llama(model.config, p, tokens);
  });
}

TEST_P(Decoders, GenerateAsInPyTorchFromTheFilesOwnWeights) {
  const LlamaModel model = load_llama_model(folder_, {.dtype = {}, .map = true});
  EXPECT_EQ(model.params.tokens.table.dtype(), bf16);
  EXPECT_EQ(generate(model, prompt_, {.tokens = 12, .temperature = 0}).tokens,
            pinned(folder_, "greedy").to_vector<int32_t>());
}

TEST_P(Decoders, ComeBackWholeFromAnExportAndFromACheckpoint) {
  const ScratchFolder scratch;
  const LlamaModel model = load_llama_model(folder_);
  export_model(scratch / "out", model);
  save_model(scratch / "saved", load_llama_model(scratch / "out"));
  const LlamaModel back = load_llama_model(scratch / "saved");
  const auto logits = jit([&](const Tensor& x) { return llama(back.config, back.params, x); });
  expect_near(logits(pinned(folder_, "inputs")), pinned(folder_, "logits"), 2e-5);
  for (const auto& [key, text] : load_metadata(folder_ + "/expected.safetensors"))
    EXPECT_EQ(back.tokenizer.encode(text), pinned(folder_, key).to_vector<int32_t>()) << text;
  EXPECT_THAT([&] { export_model(scratch / "out", model); },
              ThrowsMessage<Error>(HasSubstr("exists")));
}

TEST(Generate, ABatchGivesWhatEachPromptGivesAlone) {
  const LlamaModel model = load_llama_model("tests/models/data/qwen3");
  const Prompts prompts = {{7}, std::vector<int32_t>(40, 9), {3, 200, 41}};
  const GenerateOptions options{.tokens = 14, .temperature = 0};  // The second passes the context.
  const std::vector<Generation> batch = generate_batch(model, prompts, options);
  for (size_t i = 0; i < prompts.size(); ++i)
    EXPECT_EQ(batch[i].tokens, generate(model, prompts[i], options).tokens) << i;
}

TEST(Generate, Int8WeightsGiveNearlyTheSameLogits) {
  const auto first_logits = [](const auto& model) {
    Tensor first;
    const auto keep = [&](int32_t, std::span<const float> logits) { first = tensor(logits); };
    generate(model, std::vector{5, 6, 7}, {.tokens = 1, .on_token = keep});
    return first;
  };
  const std::string folder = "tests/models/data/llama";
  const LlamaModel bytes = load_llama_model(folder, {.dtype = i8});
  EXPECT_EQ(bytes.params.blocks[1].down.w.dtype(), i8);
  expect_near(first_logits(bytes), first_logits(load_llama_model(folder)), 0.1);
  expect_near(first_logits(load_text_model(kGpt, {.dtype = i8})),
              first_logits(load_text_model(kGpt)), 0.1);
}

TEST(Vit, MatchesPyTorch) {
  const ImageModel model = load_image_model(kVit);
  EXPECT_EQ(model.labels.at(2), "flax");
  expect_pytorchs_logits_and_losses(kVit, model.params, [&](auto& p, const Tensor& images) {
    return vit(model.config, p, images);
  });
}

TEST(Gpt, ComputesInBf16) {
  const TextModel model = load_text_model(kGpt);
  const Tensor logits = jit([&](const Tensor& tokens) {
    return gpt(model.config, model.params, tokens, {.compute_dtype = bf16});
  })(pinned(kGpt, "inputs"));
  EXPECT_EQ(logits.dtype(), bf16);
  expect_near(logits, pinned(kGpt, "logits"), 0.15);
}

TEST(Models, NameWrongShapes) {
  const TextModel text = load_text_model(kGpt);
  const ImageModel image = load_image_model(kVit);
  EXPECT_THAT([&] { return gpt(text.config, text.params, zeros({1, 49}, i32)); },
              ThrowsMessage<Error>(HasSubstr("context of 48")));
  EXPECT_THAT([&] { return vit(image.config, image.params, zeros({1, 8, 8, 3})); },
              ThrowsMessage<Error>(HasSubstr("[batch, 3, 8, 8], not f32[1, 8, 8, 3]")));
  EXPECT_THAT([] { return nn::cross_entropy(zeros({2, 3}), zeros({3}, i32)); },
              ThrowsMessage<Error>(HasSubstr("one integer label for each row")));
}

TEST(Layers, TheInitializerAndDropoutHaveTheirStatedMoments) {
  const auto moments = jit([](const Tensor& x) { return stack({mean(x), stddev(x)}); });
  const nn::Initializer init = nn::random_initializer(1);
  const Tensor first = init({20'000}, 3, 0.5);
  expect_near(moments(first), tensor({3.0, 0.5}), 0.01);
  EXPECT_NE(init({1}, 3, 0.5).item<float>(), first.data<float>()[0]);
  const auto dropped = jit([](const Tensor& key) { return nn::dropout(ones({20'000}), 0.2, key); });
  expect_near(moments(dropped(random::key(1))), tensor({1.0, 0.5}), 0.02);
}

TEST(Generate, MatchesPyTorchAndTheUncachedModelAcrossTheContextsEnd) {
  TextModel model = load_text_model(kGpt);
  model.params.transformer = with_scan(model.params.transformer, true);
  std::vector<int32_t> text = pinned(kGpt, "prompt").to_vector<int32_t>();  // 35 of 48.
  std::vector<Tensor> seen;
  const auto keep = [&](int32_t, std::span<const float> logits) { seen.push_back(tensor(logits)); };
  const Generation result =
      generate(model, text, {.tokens = 17, .temperature = 0, .on_token = keep});
  EXPECT_EQ(result.report.traces, 2);
  EXPECT_EQ(std::vector(result.tokens.begin(), result.tokens.begin() + 12),
            pinned(kGpt, "greedy").to_vector<int32_t>());

  text.insert(text.end(), result.tokens.begin(), result.tokens.end());
  const auto last_rows = [&](int begin, int end, int rows) {
    return jit([&](const Tensor& tokens) {
      return slice(squeeze(gpt(model.config, model.params, tokens)), 0, -rows);
    })(tensor(std::span(text).subspan(begin, end - begin), {1, end - begin}));
  };
  expect_near(stack({seen.begin(), seen.begin() + 14}), last_rows(0, 48, 14), 2e-5);
  expect_near(stack({seen.begin() + 14, seen.end()}), last_rows(25, 51, 3), 2e-5);
}

TEST(Generate, SamplesBySeedAmongTheTopK) {
  const TextModel model = load_text_model(kGpt);
  std::set<int64_t> ranks;
  const auto rank = [&](int32_t token, std::span<const float> logits) {
    ranks.insert(std::ranges::count_if(logits, [&](float x) { return x > logits[token]; }));
  };
  const auto sample = [&](uint64_t seed) {
    const GenerateOptions options{.tokens = 20, .top_k = 3, .seed = seed, .on_token = rank};
    return generate(model, std::vector{5}, options).tokens;
  };
  EXPECT_EQ(sample(1), sample(1));
  EXPECT_NE(sample(1), sample(2));
  EXPECT_THAT(ranks, testing::ElementsAre(0, 1, 2));
}

TEST(Generate, SamplesAmongTheFewestThatReachTopP) {
  double most_before = 0;  // The probability of the tokens that were likelier than one chosen.
  const auto measure = [&](int32_t token, std::span<const float> logits) {
    double before = 0, total = 0;
    for (const float x : logits) {
      total += std::exp(x);
      if (x > logits[token]) before += std::exp(x);
    }
    most_before = std::max(most_before, before / total);
  };
  generate(load_text_model(kGpt), std::vector{5},
           {.tokens = 90, .top_p = 0.3, .on_token = measure});
  EXPECT_GT(most_before, 0.25);
  EXPECT_LT(most_before, 0.3);
}

TEST(Pretrained, GptAndVitComeBackFromAnExport) {
  const ScratchFolder folder;
  export_model(folder / "gpt", load_text_model(kGpt));
  const TextModel text = load_text_model(folder / "gpt");
  expect_near(jit([&] { return gpt(text.config, text.params, pinned(kGpt, "inputs")); })(),
              pinned(kGpt, "logits"), 2e-5);
  export_model(folder / "vit", load_image_model(kVit));
  const ImageModel image = load_image_model(folder / "vit");
  expect_near(jit([&] { return vit(image.config, image.params, pinned(kVit, "inputs")); })(),
              pinned(kVit, "logits"), 2e-5);
  EXPECT_EQ(image.labels.at(2), "flax");
}

TEST(Pretrained, ASavedModelLoadsWithItsTokenizerOrLabels) {
  const ScratchFolder folder;
  const TextModel text = load_text_model(kGpt);
  save_model(folder / "text", text);
  const TextModel loaded = load_text_model(folder / "text");
  expect_near(loaded.params.positions.table, text.params.positions.table, 0);
  EXPECT_EQ(loaded.tokenizer.encode("the end"), text.tokenizer.encode("the end"));

  save_model(folder / "checkpoint.safetensors", load_image_model(kVit));
  const ImageModel image = load_image_model(folder.path());
  EXPECT_EQ(image.labels.back(), "hemp");
  EXPECT_EQ(image.config.pixel_stddev, (std::vector{0.2f, 0.3f, 0.25f}));
  EXPECT_EQ(image.config.transformer.norm_epsilon, 1e-12);
}

TEST(Pretrained, IsFoundInTheHuggingFaceCacheOrSaysHowToGetThere) {
  const ScratchFolder cache;
  setenv("HF_HUB_CACHE", cache.path().c_str(), 1);
  cache.write("models--mill--loom/refs/main", "abc");
  fs::create_directories(cache / "models--mill--loom/snapshots");
  fs::copy(kGpt, cache / "models--mill--loom/snapshots/abc");
  EXPECT_EQ(load_text_model("mill/loom").config.context, 48);
  EXPECT_EQ(load_text_model("loom").config.context, 48);
  EXPECT_THAT([] { load_text_model("mill/wheel"); },
              ThrowsMessage<Error>(HasSubstr("hf download mill/wheel")));
  EXPECT_THAT([] { load_text_model("a; b"); }, ThrowsMessage<Error>(Not(HasSubstr("download"))));
}

TEST(Pretrained, RefusesAConfigThatDoesNotFit) {
  const std::string config = *read_file(kGpt + "/config.json");
  const std::pair<std::string, std::string> cases[] = {
      {R"("n_layer": 3)", "'h.2.ln_1.weight' is missing"},
      {R"("n_layer": 1)", "no place for the tensor"},
      {R"("n_embd": 6)", "but the config needs"},
      {R"("n_head": 5)", "among 5 heads"},
      {R"("n_head": "3")", "whole number"},
      {R"("activation_function": "relu")", "activation relu"},
      {R"("scale_attn_weights": false)", "scale_attn_weights"},
      {R"("model_type": "bert")", R"("model_type": "bert")"},
      {"oops", "config is not valid"},
  };
  for (const auto& [change, cause] : cases) {
    const ScratchFolder folder;
    fs::copy(kGpt, folder.path());
    folder.write("config.json", config.substr(0, config.rfind('}')) + "," + change + "}");
    EXPECT_THAT([&] { load_text_model(folder.path()); },
                ThrowsMessage<Error>(AllOf(HasSubstr(folder.path()), HasSubstr(cause))));
  }
}

}  // namespace
}  // namespace weft::models
