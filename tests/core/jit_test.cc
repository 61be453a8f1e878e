// Trees, jit and checkpoints.

#include <thread>

#include "core/checks.h"
#include "scratch_folder.h"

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
  scale(layer, 1.0, static_arg(3));
  scale(std::move(layer), 1.0, static_arg(3));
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
// NOLINTEND(bugprone-use-after-move)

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
  jit(leak)(ones({2}));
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

}  // namespace
}  // namespace weft::test
