// Trees, jit and checkpoints.

#include <thread>

#include "tests/core/checks.h"
#include "tests/scratch_folder.h"

namespace weft::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;

struct Layer {
  Tensor w;
  std::optional<Tensor> b;
  int heads = 1;
  WEFT_FIELDS(w, b, heads);
};

struct Model {
  std::vector<Layer> layers;
  std::map<std::string, Tensor> extras;
  std::pair<Tensor, std::array<Tensor, 1>> rest;
  WEFT_FIELDS(layers, extras, rest);
};

Model make_model(float value) {
  auto leaf = [&] { return full({2}, value); };
  return {{{leaf(), leaf()}, {leaf()}}, {{"scale", leaf()}}, {leaf(), {leaf()}}};
}

TEST(TreeTest, NamesAndMapsItsLeaves) {
  EXPECT_THAT(leaf_names(make_model(0)), ElementsAre("layers.0.w", "layers.0.b", "layers.1.w",
                                                     "extras.scale", "rest.0", "rest.1.0"));
  const Model total = tree_map(std::plus(), make_model(1), make_model(2));
  for (const Tensor& leaf : leaves(total)) EXPECT_THAT(leaf.data<float>(), ElementsAre(3, 3));
  Model other = total;
  other.layers[0].b.reset();
  EXPECT_ERROR(tree_map(std::plus(), total, other), "differ in structure");
}

TEST(JitTest, TracesOnceForEachSignatureAndSaysWhy) {
  const auto scale = jit(
      [](Layer layer, Tensor rate, int power) { return pow(layer.w, power) * rate * layer.heads; });
  Layer layer{full({2}, 2.0)};
  EXPECT_THAT(scale(layer, 0.5, static_arg(2)).data<float>(), ElementsAre(2, 2));
  EXPECT_THAT(scale(layer, 0.25, static_arg(2)).data<float>(), ElementsAre(1, 1));
  EXPECT_EQ(scale.report().traces, 1);
  EXPECT_THAT(scale(layer, 0.25, static_arg(3)).data<float>(), ElementsAre(2, 2));
  layer.heads = 5;
  EXPECT_THAT(scale(layer, 0.25, static_arg(3)).data<float>(), ElementsAre(10, 10));
  layer.w = ones({1});
  scale.compile(layer, 1.0, static_arg(3));
  scale.compile(std::move(layer), 1.0, static_arg(3));
  EXPECT_THAT(scale.report().retrace_reasons,
              ElementsAre("static_arg 0 changed", HasSubstr("structure changed"),
                          "argument 0 (w) changed from f32[2] to f32[1]",
                          "argument 0 is moved, and was not"));
}

TEST(JitTest, AKnownGraphIsNotCompiledAgain) {
  auto scaling = [](float factor, const Options& options) {
    const auto f = jit(
        [captured = full({3}, factor)](Tensor x) { return atan2(x, x + 17) * 0 + x * captured; },
        options);
    EXPECT_THAT(f(ones({3})).data<float>(), ElementsAre(factor, factor, factor));
    return f.report().compilations;
  };
  Options options = default_options();
  options.cache = true;
  scaling(2, options);
  EXPECT_EQ(scaling(3, options), 0);  // A captured tensor is an operand, so the graph is the same.
  options.cache = false;
  EXPECT_EQ(scaling(4, options), 1);
}

TEST(JitTest, NestedCallsAreInlined) {
  const auto inner = jit([](Tensor x, Tensor k) { return x * k; });
  EXPECT_EQ(jit([&](Tensor x) { return inner(inner(x, 2), 3.0); })(scalar(1.0)).item<float>(), 6);
  EXPECT_EQ(inner.report().traces, 0);
}

TEST(JitTest, ADonatedTensorsCopiesKeepTheirValues) {
  for (const Options& options : all_settings()) {
    const auto bump = jit([](Tensor x) { return x + 1; }, options);
    Tensor x = zeros({40});
    const Tensor copy = x;
    x = bump(std::move(x));
    const Tensor view = reshape(x, {5, 8});
    x = bump(std::move(x));
    const std::vector<float> mine(40, 7);
    EXPECT_EQ(bump(borrow(std::span(mine), {40})).data<float>()[0], 8);
    EXPECT_EQ(mine[0], 7);
    EXPECT_EQ(copy.data<float>()[0], 0);
    EXPECT_EQ(view.data<float>()[0], 1);

    const float* memory = x.data<float>().data();
    x = bump(std::move(x));
    EXPECT_EQ(x.data<float>()[39], 3);
    // What the host sees of a GPU's tensor is a copy.
    if (options.runtime != "reference" && options.runtime != "gpu-sim")
      EXPECT_EQ(x.data<float>().data(), memory) << describe(options);
    EXPECT_EQ(bump.report().traces, 1);
  }
}

// NOLINTBEGIN(bugprone-use-after-move)
TEST(JitTest, OneTensorMayBeBothDonatedAndRead) {
  const auto mix = jit([](Tensor a, Tensor b) { return std::pair(a + 1, flip(b) * a); });
  Tensor x = tensor({1.f, 2.f});
  EXPECT_THAT(mix(std::move(x), x).second.data<float>(), ElementsAre(2, 2));
  x = tensor({1.f, 2.f});
  EXPECT_THAT(mix(std::move(x), std::move(x)).second.data<float>(), ElementsAre(2, 2));
  EXPECT_ERROR(mix(x, x), "argument 0 holds nothing");
}

TEST(JitTest, AFailedCallConsumesNothing) {
  const auto add = jit([](Tensor a, Tensor b) { return a + b; });
  Tensor x = ones({2});
  EXPECT_ERROR(add(std::move(x), ones({3})), "cannot broadcast");
  EXPECT_ERROR(add(std::move(x), Tensor()), "argument 1 holds nothing");
  const auto too_large =
      jit([](Tensor a) { return std::pair(a + 1, broadcast_to(a, {1 << 20, 1 << 20, 2})); });
  EXPECT_ERROR(too_large(std::move(x)), "memory");
  EXPECT_THAT(x.data<float>(), ElementsAre(1, 1));
}

TEST(JitTest, AFailedCheckLeavesDonatedStateAsItWas) {
  using State = std::pair<Tensor, Tensor>;
  const auto after_the_update = [](State state, Tensor limit) {
    const State next{state.first * 2, state.second + 1};
    check_that(sum(next.first) < limit, "too large");
    return next;
  };
  const auto within_a_loop = [](State state, Tensor limit) {
    const auto step = [&](Tensor i, State now) {
      now.first = scatter_add(now.first, i, 20);
      check_that(sum(now.first) < limit, "too large");
      return State{now.first, now.second + 1};
    };
    return fori_loop(0, 2, step, state);
  };
  for (const Options& options : all_settings()) {
    SCOPED_TRACE(describe(options));
    const auto expect_recovery = [&](const auto& function) {
      const auto step = jit(function, options);
      State state = jit([] { return State{ones({40}), zeros({3})}; }, options)();
      EXPECT_ERROR(step(std::move(state), 70.0), "too large");
      EXPECT_TRUE(near(state.first, ones({40}), 0));
      EXPECT_TRUE(near(state.second, zeros({3}), 0));
      EXPECT_EQ(sum(step(std::move(state), 99.0).first).template item<float>(), 80);
    };
    expect_recovery(after_the_update);
    expect_recovery(within_a_loop);
  }
}
// NOLINTEND(bugprone-use-after-move)

TEST(JitTest, AnIntegerArgumentMustFitTheDTypeThatItMeets) {
  const auto add = jit([](Tensor x, Tensor n) { return x + n; });
  EXPECT_EQ(add(scalar(1, i8), 100).item<int>(), 101);
  EXPECT_ERROR(add(scalar(1, i8), 300), "the integer 300 does not fit in i8");
  EXPECT_ERROR(add(scalar(1, u32), -1), "the integer -1 does not fit in u32");
  EXPECT_ERROR(add(scalar(1, i32), int64_t{1} << 40), "does not fit in i32");
  const auto doubled = jit([](Tensor x, Tensor n) { return x + n * 2; });
  EXPECT_ERROR(doubled(scalar(1, u8), 200), "the integer 400 does not fit in u8");
}

TEST(JitTest, DropsTheProgramThatWasUsedLongestAgo) {
  const auto total = jit([](Tensor x) { return sum(x); }, reference_options());
  constexpr int kKept = 256;
  for (int size = 1; size <= kKept; ++size) total.compile(ones({size}));
  total.compile(ones({1}));
  total.compile(ones({kKept + 1}));
  EXPECT_EQ(total(ones({1})).item<float>(), 1);
  EXPECT_EQ(total.report().traces, kKept + 1);
  EXPECT_EQ(total(ones({2})).item<float>(), 2);
  EXPECT_EQ(total.report().traces, kKept + 2);
}

template <typename T>
struct Base {
  T w;
};
struct Derived : Base<Tensor> {
  int heads = 1;
  WEFT_FIELDS(w, heads);
};

TEST(JitTest, SeesTheFieldsOfABaseClass) {
  const auto scale = jit([](const Derived& layer) { return layer.w * layer.heads; });
  EXPECT_EQ(scale(Derived{{scalar(2.0)}, 3}).item<float>(), 6);
  EXPECT_EQ(scale(Derived{{scalar(5.0)}, 3}).item<float>(), 15);
}

TEST(JitTest, ReadingATracedTensorNamesTheRemedy) {
  const auto branch = jit([](Tensor x) { return x > 0 ? x : -x; });
  EXPECT_ERROR(branch(1.0), "branching on a tensor: cannot read the traced bool[] made at");
  EXPECT_ERROR(branch(1.0), "Branch with cond or where");
  EXPECT_ERROR(grad([](Tensor x) { return x * x.item<float>(); })(1.0),
               "item: cannot read the traced");
  EXPECT_EQ((scalar(1) + 1).item<int>(), 2);  // The failed traces left nothing behind.
}

TEST(JitTest, AnEscapedTensorIsRefused) {
  Tensor escaped;
  auto leak = [&](Tensor x) { return escaped = x + 1; };
  jit(leak).compile(ones({2}));
  EXPECT_ERROR(escaped + 1, "has escaped");
  EXPECT_ERROR(jit([&](Tensor x) { return x + escaped; })(ones({2})), "has escaped");
  EXPECT_ERROR(jit([](Tensor x) { return x; })(escaped), "has escaped");
  EXPECT_ERROR(jit([&](Tensor x) { return map(leak, x) + escaped; })(ones({2})), "has escaped");
}

TEST(JitTest, ThreadsTraceAndCallAtOnce) {
  const auto shared = jit([](Tensor x) { return sum(x * x); });
  std::vector<float> totals(4);
  std::vector<std::jthread> threads;
  for (int i = 0; i < 4; ++i) {
    threads.emplace_back([&, i] {
      for (int call = 0; call < 50; ++call)
        totals[i] += shared(ones({1 + i % 2}) * i).item<float>();
    });
  }
  threads.clear();
  EXPECT_THAT(totals, ElementsAre(0, 100, 200, 900));
}

TEST(JitTest, OpsCarryTheirScopeAndLine) {
  const auto layer = jit(grad([](Tensor x) {
    const Scope outer("block3"), inner("attention");
    return tanh(x);
  }));
  const std::string text = layer.stablehlo(scalar(1.0));
  EXPECT_THAT(text, HasSubstr("jit_test.cc\":" + std::to_string(__LINE__ - 3)));
  EXPECT_THAT(text, HasSubstr("block3/attention/"));
  EXPECT_THAT(text, HasSubstr("transpose(jvp("));
}

TEST(SaveTest, RoundTripsATreeAndRefusesAMismatch) {
  const ScratchFolder folder;
  const std::string path = folder / "model.safetensors";
  save(path, make_model(5), {{"step", "12"}});
  Model model = make_model(0);
  model.rest.first = {};
  EXPECT_EQ(load(path, model).at("step"), "12");
  for (const Tensor& leaf : leaves(model)) EXPECT_THAT(leaf.data<float>(), ElementsAre(5, 5));
  EXPECT_EQ(load_tensors(path).at("layers.0.b").size(), 2);
  EXPECT_EQ(load_metadata(path).size(), 1);

  model = make_model(0);
  model.rest.first = zeros({3});
  EXPECT_ERROR(load(path, model), "the tensor 'rest.0' is f32[2], but f32[3] is expected");
  EXPECT_EQ(model.layers[0].w.data<float>()[0], 0);
  model = make_model(0);
  model.layers[1].b = zeros({2});
  EXPECT_ERROR(load(path, model), "the tensor 'layers.1.b' is missing");
  model.layers.pop_back();
  EXPECT_ERROR(load(path, model), "the tensor 'layers.1.w' is not expected");
  EXPECT_ERROR(load(folder / "absent", model), "absent");
  EXPECT_ERROR(save(path, Model()), "the tensor 'rest.0' holds nothing");
}

enum class Phase : uint8_t { warming, decaying };

struct Progress {
  Tensor w = zeros({1});
  int64_t step = 0;
  double rate = 0;
  Phase phase = Phase::warming;
  std::string note;
  std::vector<float> losses;
  std::optional<bool> is_done;
  std::map<std::string, int> counts;
  WEFT_FIELDS(w, step, rate, phase, note, losses, is_done, counts);

  auto plain() const { return std::tie(step, rate, phase, note, losses, is_done, counts); }
};

Progress example_run() {
  return {ones({1}), -7, 0.1, Phase::decaying, "a,\n\xff", {0.5, INFINITY}, true, {{"", 2}}};
}

TEST(SaveTest, KeepsATreesNumbersAndStrings) {
  const ScratchFolder folder;
  save(folder / "run.safetensors", example_run());
  // The second is the format's first version, which every later weft must read.
  for (const std::string& path :
       {std::string(folder / "run.safetensors"), std::string("tests/core/values_v1.safetensors")}) {
    Progress run;
    EXPECT_THAT(load(path, run), testing::IsEmpty());
    EXPECT_EQ(run.plain(), example_run().plain());
  }
}

TEST(SaveTest, RefusesNumbersThatDoNotSuitAndKeepsThoseThatAFileLacks) {
  const ScratchFolder folder;
  const std::string path = folder / "pair.safetensors";
  save(path, std::pair(ones({1}), 300));
  std::pair narrow(zeros({1}), int8_t{5});
  EXPECT_ERROR(load(path, narrow), "the value '1' is '300', which does not suit its C++ type");
  EXPECT_EQ(narrow.first.item<float>(), 0);
  save(path, std::tuple(ones({1})));
  load(path, narrow);
  EXPECT_EQ(narrow.second, 5);
}

}  // namespace
}  // namespace weft::test
