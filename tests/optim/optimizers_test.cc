#include "weft/optim/optimizers.h"

#include "gmock/gmock.h"

#include "tests/scratch_folder.h"
#include "weft/core/core.h"

namespace weft::optim {
namespace {

using ::testing::DoubleNear;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using ::testing::ThrowsMessage;

struct Params {
  Tensor w, b;
  WEFT_FIELDS(w, b);
};

Tensor loss(const Params& p) { return sum(square(p.w * p.w * p.b - 1)); }

Params start() { return {tensor({1.0, -2.0, 0.5}), tensor({3.0})}; }

// `expected` is what torch.optim gives in f64 after four steps.
template <typename Optimizer>
void expect_four_steps(const Optimizer& optimizer, const std::vector<double>& expected) {
  const auto step = jit([&](const Params& p, const decltype(optimizer.init(start()))& state) {
    return optimizer.update(p, grad(loss)(p), state);
  });
  Params p = start();
  auto state = optimizer.init(p);
  // NOLINTNEXTLINE(bugprone-use-after-move): std::tie assigns to what was moved.
  for (int i = 0; i < 4; ++i) std::tie(p, state) = step(std::move(p), std::move(state));
  EXPECT_THAT(concatenate({p.w, p.b}).to_vector<double>(), Pointwise(DoubleNear(1e-7), expected));
  EXPECT_EQ(step.report().traces, 1);
}

TEST(AdamW, MatchesPyTorch) {
  expect_four_steps(AdamW({.learning_rate = 0.1, .weight_decay = 0.1}),
                    {0.613464450, -1.542267520, 0.619080151, 2.505061188});
}

TEST(AdamW, MatchesPyTorchWithAMaskClippingAndWarmUp) {
  expect_four_steps(AdamW({.learning_rate = warmup(4, 0.4),
                           .beta1 = 0.8,
                           .beta2 = 0.9,
                           .epsilon = 0.1,
                           .weight_decay = 0.5,
                           .decay_mask = [](auto& name, auto&) { return name == "w"; },
                           .clip_norm = 2}),
                    {0.415775393, -0.366972511, 0.565194785, 2.178363420});
}

TEST(Sgd, MatchesPyTorch) {
  expect_four_steps(Sgd({.learning_rate = 0.001}),
                    {0.922527503, -1.384082495, 0.506258219, 2.800280611});
  expect_four_steps(
      Sgd({.learning_rate = 0.001, .momentum = 0.9, .nesterov = true, .weight_decay = 0.5}),
      {0.792703013, -0.516228974, 0.516544447, 2.491721380});
}

TEST(AdamW, ARateFromTheCallerDoesNotRetrace) {
  const AdamW adamw;
  const auto step = jit([&](const Tensor& x, const Tensor& rate) {
    return adamw.update(x, x, adamw.init(x), rate).first;
  });
  // The first step moves by the rate, whatever the gradient's size.
  EXPECT_NEAR(step(scalar(5.0), 0.25).item<float>(), 4.75, 1e-6);
  EXPECT_NEAR(step(scalar(5.0), 2.0).item<float>(), 3, 1e-6);
  EXPECT_EQ(step.report().traces, 1);
}

TEST(AdamW, KeepsEachLeafsDTypeAndLeavesIntegersAlone) {
  const AdamW adamw({.learning_rate = 0.5, .weight_decay = 1, .clip_norm = 1});
  const Params p{full({1}, 4, bf16), tensor({7})};
  const auto [next, state] =
      jit([&](const Params& q) { return adamw.update(q, q, adamw.init(q)); })(p);
  EXPECT_EQ(type_string(next.w), "bf16[1]");
  EXPECT_EQ(next.w.item<float>(), 1.5);
  EXPECT_EQ(state.mean.w.dtype(), f32);
  EXPECT_THAT(next.b.data<int32_t>(), ElementsAre(7));
}

TEST(AdamW, ComputesANormOnlyToClip) {
  for (double clip : {0, 1}) {
    const AdamW adamw({.clip_norm = clip});
    const auto step = jit([&](const Params& p) { return adamw.update(p, p, adamw.init(p)); });
    EXPECT_EQ(step.stablehlo(start()).find("stablehlo.reduce") != std::string::npos, clip > 0);
  }
}

TEST(AdamW, NamesMistakes) {
  const AdamW adamw;
  const Params p = start();
  EXPECT_THAT([&] { return adamw.update(p, Params{p.b, p.b}, adamw.init(p)); },
              ThrowsMessage<Error>(HasSubstr("'w' is f64[3], but the gradient has f64[1]")));
  EXPECT_THAT([] { AdamW({.beta2 = 1}); }, ThrowsMessage<Error>(HasSubstr("beta2")));
}

TEST(AdamW, PairsLeavesByTheirNames) {
  using Named = std::map<std::string, Tensor>;
  const AdamW adamw;
  const Named p{{"a", ones({2})}, {"b", ones({2})}}, other{{"a", ones({2})}, {"c", ones({2})}};
  EXPECT_THAT([&] { return adamw.update(p, other, adamw.init(p)); },
              ThrowsMessage<Error>(HasSubstr("the gradient has nothing for the parameter 'b'")));
  EXPECT_THAT([&] { return adamw.update(p, p, adamw.init(other)); },
              ThrowsMessage<Error>(HasSubstr("state has nothing for the parameter 'b'")));
}

// Each step is a fortieth of the distance between neighbouring values of bf16.
template <typename Optimizer>
float after_many_small_steps(const Optimizer& optimizer) {
  const auto descend = jit([&](const Tensor& start) {
    const auto step = [&](Tensor /*i*/, auto both) {
      return optimizer.update(both.first, ones_like(both.first), both.second);
    };
    return fori_loop(0, 2500, step, std::pair(start, optimizer.init(start))).first;
  });
  return descend(ones({1}, bf16)).template item<float>();
}

TEST(Optimizers, SmallUpdatesOfNarrowParametersAddUp) {
  EXPECT_EQ(after_many_small_steps(Sgd({.learning_rate = 1e-4})), 0.75);
  EXPECT_EQ(after_many_small_steps(AdamW({.learning_rate = 1e-4, .weight_decay = 0})), 0.75);
}

TEST(Optimizers, AStateThatWasSavedWithoutRemaindersLoads) {
  const ScratchFolder folder;
  const Tensor half = full({2}, 0.5);
  save(folder / "state", std::map<std::string, Tensor>{
                             {"step", scalar(3, i32)}, {"mean", half}, {"mean_square", half}});
  auto state = AdamW().init(ones({2}, bf16));
  load(folder / "state", state);
  EXPECT_THAT(state.mean.data<float>(), ElementsAre(0.5, 0.5));
  EXPECT_THAT(state.remainders.at("").data<float>(), ElementsAre(0, 0));
}

TEST(Clipping, ScalesOnlyWhatIsTooLong) {
  const auto clipped = jit([](const Params& p) { return clip_by_global_norm(p, 2.5).b; });
  EXPECT_EQ(clipped(Params{scalar(3.0), scalar(4.0)}).item<float>(), 2);
  EXPECT_EQ(clipped(Params{scalar(0.0), scalar(1.0)}).item<float>(), 1);
  EXPECT_EQ(clipped(Params{scalar(0.0), scalar(0.0)}).item<float>(), 0);
}

TEST(Schedule, WarmsUpThenDecaysThenStays) {
  const Tensor rates = jit(warmup(2, cosine_decay(1, 3, 0.2)))(arange(8));
  EXPECT_THAT(rates.to_vector<double>(),
              Pointwise(DoubleNear(1e-6), {0.5, 1.0, 1.0, 0.8, 0.4, 0.2, 0.2, 0.2}));
}

}  // namespace
}  // namespace weft::optim
