// tests/python/test_explain.py plants each cause. These are about C++'s way in.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "weft/core/core.h"

namespace weft {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;

std::optional<Finding> find(const Explanation& report, Cause cause) {
  const auto found = std::ranges::find(report.findings, cause, &Finding::cause);
  return found == report.findings.end() ? std::nullopt : std::optional(*found);
}

TEST(Explain, NamesStateThatIsNotMovedAndLeavesMovedStateAlone) {
  const auto decay = jit([](const Tensor& state) {
    return state * 0.5F;  // slow
  });
  Tensor state = ones({1024, 1024});
  const Finding finding = find(decay.explain(state), Cause::not_donated).value_or(Finding());
  EXPECT_THAT(finding.file, EndsWith("explain_test.cc"));
  EXPECT_THAT(finding.text, EndsWith("// slow"));
  EXPECT_THAT(finding.arguments, ElementsAre("argument 0"));

  EXPECT_FALSE(find(decay.explain(std::move(state)), Cause::not_donated));
  // NOLINTNEXTLINE(bugprone-use-after-move)
  EXPECT_EQ(sum(state).item<float>(), 1024 * 1024);
}

TEST(Explain, NamesTheArgumentThatRetraces) {
  const auto twice = jit([](const Tensor& x) { return x + x; });
  EXPECT_FALSE(find(twice.explain(ones({1})), Cause::retracing));
  for (const int64_t size : {1, 2, 3}) twice.compile(ones({size}));
  EXPECT_THAT(find(twice.explain(ones({3})), Cause::retracing).value_or(Finding()).why,
              HasSubstr("argument 0 changed from f32[2] to f32[3]"));
}

TEST(Explain, RefusesARuntimeWithoutKernels) {
  const auto twice = jit([](const Tensor& x) { return x + x; }, Options{.runtime = "reference"});
  EXPECT_THAT([&] { (void)twice.explain(ones({1})); },
              testing::ThrowsMessage<Error>(HasSubstr("no kernels to explain")));
}

TEST(Explanation, NearItsFloorIsOneSentence) {
  const Explanation report{.name = "f",
                           .milliseconds = 1.25,
                           .floor_milliseconds = 1,
                           .is_near_floor = true,
                           .findings = {{.why = "Multiplying."}}};
  EXPECT_THAT(report.to_text(), HasSubstr("1.25 ms a call, which is near the 1 ms"));
  EXPECT_THAT(report.to_text(), testing::Not(HasSubstr("Multiplying")));
  EXPECT_THAT(report.to_json(), HasSubstr("Multiplying"));
}

TEST(Explanation, CallsNoiseNoiseAndKeepsTheTerminalSafe) {
  const Finding finding{.text = "\033[2J", .test = Finding::Test{"donation", 1, 1.01, true}};
  const std::string text = Explanation{.milliseconds = 1, .findings = {finding}}.to_text();
  EXPECT_THAT(text, HasSubstr("1.01 ms with donation, a difference within the noise"));
  EXPECT_THAT(text, testing::Not(HasSubstr("\033")));
}

}  // namespace
}  // namespace weft
