// The study harness, profiles, and the cache on disk as programs use it.

#include "tools/study/study.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <thread>

#include "nlohmann/json.hpp"

#include "tests/scratch_folder.h"
#include "tools/commands/option_values.h"
#include "tools/commands/program.h"
#include "weft/backends/driver/compiler.h"
#include "weft/core/core.h"
#include "weft/models/loader.h"
#include "weft/runtime/io/file.h"

namespace weft::study {
namespace {

using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

Variant giving(std::string name, const Tensor& result) {
  return {std::move(name), [=] { return std::vector{result}; }};
}

TEST(Study, RefusesVariantsThatDiffer) {
  Study study("s", "?", {}, 0);
  const Variant base = giving("base", tensor({3.0f, 4.0f, NAN}));
  const Table& table =
      study.compare({"close"}, {base, giving("near", tensor({3.0f, 4.0001f, NAN}))});
  EXPECT_EQ(table["near"].samples.size(), Study::kFewestRounds);
  EXPECT_EQ(table["near"].note, "results off by 2.0e-05");
  for (const Tensor& other : {tensor({3.0f, 4.1f, NAN}), tensor({3.0f, NAN, NAN}),
                              tensor({3.0f, 4.0f, 0.0f}), tensor({3.0f, 4.0f})}) {
    EXPECT_THROW(study.compare({"far"}, {base, giving("other", other)}), Error);
  }
  EXPECT_EQ(relative_error(tensor({1'000'000}), tensor({1'000'001})), INFINITY);
}

TEST(Study, FindsAnEffectOnlyIfItIsLargeAndSteady) {
  const Row base{"base", {1, 2, 1, 2, 1}};
  EXPECT_EQ(Ratio({"", {2, 4, 2, 4, 2}}, base).verdict(), "takes 2.00 times as long");
  EXPECT_TRUE(Ratio(base, {"", {2, 4, 2, 4, 2}}).is_faster());
  EXPECT_THAT(Ratio({"", {1.02, 2.04, 1.02, 2.04, 1.02}}, base).verdict(), HasSubstr("no clear"));
  EXPECT_THAT(Ratio({"", {2, 1, 2, 1, 2}}, base).verdict(), HasSubstr("no clear"));
}

TEST(Study, TextStaysTextInEveryReport) {
  const std::string text = "<script>\"&%s";
  Study study(text, text, {.dump_to = text}, 0);
  study.describe(text, text + "\xff");
  study.add({text, text, {{text, {1, 2, 9}, text}}});
  study.conclude(text);
  EXPECT_THAT(study.to_html(),
              AllOf(Not(HasSubstr("<script")), HasSubstr("&lt;script&gt;&quot;&amp;%s"),
                    HasSubstr("<svg"), HasSubstr("1.00 to 9.00")));
  const auto json = nlohmann::json::parse(study.to_json());
  EXPECT_EQ(json["findings"][0], text);
  EXPECT_EQ(json["tables"][0]["rows"][0]["median"], 2);
}

TEST(Compare, TakesTheUsualValuesOrThoseGiven) {
  const auto usual = settings_to_compare("runtime", {.runtime = "thunk"}).value();
  ASSERT_EQ(usual.size(), 2);
  EXPECT_EQ(usual[0].flag, "--runtime=thunk");
  EXPECT_EQ(usual[1].options.runtime, "compiled");
  EXPECT_EQ(settings_to_compare("threads=1,3,5", {}).value()[2].options.threads, 5);
  for (const char* bad : {"fuson", "dump_to", "opt=quick", "opt=quick,slow", "threads=1,x", "="}) {
    EXPECT_FALSE(settings_to_compare(bad, {}).ok()) << bad;
  }
}

TEST(Profile, SplitsAStepThatWasCompiledBeforeIt) {
  for (const char* runtime : {"compiled", "thunk"}) {
    const auto step = jit(
        [](const Tensor& w) {
          const Tensor g = grad([](const Tensor& x) {
            const Scope scope("lay\"er");
            return sum(tanh(matmul(x, x)));
          })(w);
          const Scope scope("optimizer");
          return w - g / sum(g * g);
        },
        Options{.runtime = runtime, .fusion = false});
    const Tensor w = tensor(std::vector(64 * 64, 0.01f), {64, 64}), expected = step(w);
    const Profile profile;
    for (int i = 0; i < 3; ++i) EXPECT_EQ(relative_error(step(w), expected), 0);
    const ProfileTimes t = profile.times();
    EXPECT_EQ(t.launches, 3 * (step.report().program.kernels + step.report().program.copies));
    EXPECT_GT(std::min({t.forward, t.backward, t.optimizer, t.dispatch}), 0);
    EXPECT_EQ(t.tracing + t.compiling + t.waiting_for_data, 0);
    EXPECT_THAT(profile.report(),
                AllOf(HasSubstr("lay\"er, backward"), HasSubstr("(generated f32)"),
                      HasSubstr("--matmul_precision=highest --fusion=false")));
    const ScratchFolder folder;
    profile.save_trace(folder / "trace.json");
    const auto events = nlohmann::json::parse(*read_file(folder / "trace.json"))["traceEvents"];
    EXPECT_EQ(std::ranges::count_if(events, [](auto& event) { return event["cat"] != "host"; }),
              t.launches);
  }
}

TEST(Profile, CountsLaunchesInLoopsAndSaysWhyItTraced) {
  const auto loop = jit(
      [](const Tensor& x) {
        return fori_loop(0, 1000, [](Tensor, Tensor y) { return sin(y); }, x);
      },
      Options{.runtime = "thunk"});
  const Profile outer;
  (void)loop(tensor({1.0f}));
  const Profile inner;
  (void)loop(tensor({1.0f, 2.0f}));
  Loader([](int64_t i) { return i; }).next();
  EXPECT_GE(inner.times().launches, 2000);
  EXPECT_GE(outer.times().launches, inner.times().launches + 2000);
  EXPECT_GT(
      std::min({inner.times().tracing, inner.times().compiling, inner.times().waiting_for_data}),
      0);
  EXPECT_THAT(outer.report(), ContainsRegex("study_test.cc:[0-9]+: its first call; compiled"));
  EXPECT_THAT(inner.report(), AllOf(HasSubstr("argument 0 changed from f32[1] to f32[2]"),
                                    Not(HasSubstr("first call"))));
}

TEST(Cache, AHitNeedsTheSameTextAndOptions) {
  const ScratchFolder folder;
  const Options options{.cache_dir = folder / "cache"};
  const std::string text = R"(func.func @main(%x: tensor<f32>) -> tensor<f32> {
    %y = stablehlo.multiply %x, %x : tensor<f32>
    return %y : tensor<f32> })";
  const std::string path = folder.write("a.mlir", text);
  const auto first = ProgramFile::read_to_compile(path, options).value();
  EXPECT_FALSE(first->was_cached());
  std::this_thread::sleep_for(Compiler::kLeastTimeToStore);
  ASSERT_TRUE(first->compile(options).ok());

  // Another compiler has only the folder to go by.
  const auto is_on_disk = [](const std::string& program, const Options& with) {
    Source source(program, "c.mlir");
    return Compiler().find(source, with) != nullptr;
  };
  EXPECT_TRUE(is_on_disk(text, options));
  const auto second = ProgramFile::read_to_compile(folder.write("b.mlir", text), options).value();
  ASSERT_TRUE(second->was_cached());
  const float three = 3;
  std::vector arguments = {Array::borrow({f32}, &three)};
  EXPECT_EQ(second->compile(options).value()->call(arguments).value()[0].elements<float>()[0], 9);
  EXPECT_FALSE(is_on_disk(text + " ", options));
  for (const char* flag : {"--nofusion", "--runtime=thunk", "--nocache", "--dump_to=dump"}) {
    EXPECT_FALSE(is_on_disk(text, Study("", "", options, 0).options(flag))) << flag;
  }
}

}  // namespace
}  // namespace weft::study
