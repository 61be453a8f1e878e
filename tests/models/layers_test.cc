// The layers against PyTorch's, whose results tools/scripts/pin_models.py wrote, and what they do
// with arguments that other frameworks' users bring.

#include "weft/models/layers.h"

#include <cmath>

#include "gmock/gmock.h"

#include "weft/core/core.h"
#include "weft/models/quantize.h"

namespace weft::nn {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using ::testing::ThrowsMessage;

auto fails_with(const std::string& text) { return ThrowsMessage<Error>(HasSubstr(text)); }

TEST(Layers, MatchPyTorchs) {
  using Tensors = std::map<std::string, Tensor>;
  const Tensors want = load_tensors("tests/models/data/layers.safetensors");
  const auto layers = [&](const Tensor& x, const Tensor& y) -> Tensors {
    const LayerNorm norm{want.at("gain"), want.at("bias")};
    const Conv kernel{want.at("kernel"), norm.bias[Slice(0, 4)]};
    const ConvTransposeOptions spread{.stride = {2, 3},
                                      .padding = {1, 0},
                                      .output_padding = {1, 2},
                                      .dilation = {2, 1},
                                      .groups = 2};
    BatchStatistics running = init_batch_statistics(6);
    const Tensor trained = batch_norm(norm, running, x, {.training = true});
    return {{"relu", relu(x)},
            {"relu6", relu6(x)},
            {"leaky_relu", leaky_relu(x)},
            {"elu", elu(x)},
            {"selu", selu(x)},
            {"silu", silu(x)},
            {"softplus", softplus(x)},
            {"logsigmoid", log_sigmoid(x)},
            {"mish", mish(x)},
            {"hardsigmoid", hard_sigmoid(x)},
            {"hardswish", hard_swish(x)},
            {"glu", glu(x)},
            {"mse_loss", squared_error(x, y)},
            {"l1_loss", absolute_error(x, y)},
            {"huber_loss", huber_loss(x, y)},
            {"bce", binary_cross_entropy(x, sigmoid(y))},
            {"soft", soft_cross_entropy(x, softmax(y))},
            {"kl_div", kl_divergence(x, y)},
            {"rms_norm", rms_norm({norm.gain}, x)},
            {"group_norm", group_norm(norm, x, 2)},
            {"batch_norm_training", trained},
            {"batch_norm", batch_norm(norm, running, x)},
            {"mean", running.mean},
            {"variance", running.variance},
            {"conv", conv(kernel, x, {.stride = {2}, .padding = {1}, .groups = 2})},
            {"conv_transpose", conv_transpose(kernel, x, spread)},
            {"attention", attention(y, slice(y, 2, 0, 2), slice(x, 2, 2), causal_mask(3, 3))}};
  };
  for (const auto& [name, got] : jit(layers)(want.at("x"), want.at("y"))) {
    ASSERT_EQ(got.shape(), want.at(name).shape()) << name;
    EXPECT_THAT(got.to_vector<float>(),
                Pointwise(FloatNear(2e-5), want.at(name).to_vector<float>()))
        << name;
  }
}

TEST(Activations, HaveFiniteGradientsFarFromZero) {
  const auto all = [](const Tensor& x) {
    return sum(elu(x) + selu(x) + silu(x) + softplus(x) + log_sigmoid(x) + mish(x));
  };
  EXPECT_THAT(jit(grad(all))(tensor({-200.0f, 200.0f})).data<float>(),
              Pointwise(FloatNear(1e-4), {1.0f, 5.0507f}));
}

TEST(Quantize, ErrsByAboutHalfAStepOfItsOwnBlock) {
  const Tensor sizes = repeat(tensor({1e-3f, 0.0f, 50.0f}), 32, 0);
  const Tensor weight = random::uniform(random::key(1), {5, 96}, f32, -1, 1) * sizes;
  const Quantized bytes = quantize(weight);
  EXPECT_EQ(bytes.scales.shape(), (Shape{5, 3}));
  EXPECT_TRUE(all(abs(dequantize(bytes) - weight) <= sizes * (0.51 / 127)).item<bool>());
}

TEST(Attention, WithACacheSeesWhatWasWrittenAndNothingElse) {
  const Tensor q = random::normal(random::key(1), {2, 300, 4, 8}), k = slice(q, 2, 1, 3), v = -k;
  const Tensor want = jit([&] { return attention(q, k, v, causal_mask(300, 300)); })();
  KeyValueCache cache = init_cache(1, {2, 512, 2, 8});
  const auto extend = jit([&](KeyValueCache cache, const Tensor& at, const Tensor& places) {
    const auto part = [&](const Tensor& x) { return take(x, places, 1); };
    const Tensor got = attention(part(q), part(k), part(v), cache, 0, at);
    return std::pair(cache, max(abs(got - part(want))));
  });
  int at = 0;
  for (const int count : {1, 126, 1, 1, 1, 126, 1, 1}) {
    Tensor error;
    // NOLINTNEXTLINE(bugprone-use-after-move): std::tie assigns to what was moved.
    std::tie(cache, error) = extend(std::move(cache), full({}, at), arange(at, at + count));
    EXPECT_LT(error.item<float>(), 1e-5) << at;
    at += count;
  }
}

TEST(CrossEntropy, SkipsPyTorchsIgnoredLabel) {
  const auto [loss, gradient] = jit(value_and_grad([](Tensor logits, Tensor labels) {
    return mean_cross_entropy(logits, labels);
  }))(zeros({2, 4}), tensor({kIgnoredLabel, 3}));
  EXPECT_FLOAT_EQ(loss.item<float>(), std::log(4));
  EXPECT_THAT(gradient.data<float>(), ElementsAre(0, 0, 0, 0, 0.25, 0.25, 0.25, -0.75));
}

TEST(CrossEntropy, RefusesAnyOtherLabelOutOfRange) {
  const auto gradient =
      jit(grad([](Tensor logits, Tensor labels) { return sum(cross_entropy(logits, labels)); }));
  for (const int label : {-1, 4}) {
    const Tensor labels = tensor({0, label});
    EXPECT_THAT([&] { return cross_entropy(zeros({2, 4}), labels); }, fails_with("outside [0, 4)"));
    EXPECT_THAT([&] { return gradient(zeros({2, 4}), labels); }, fails_with("outside [0, 4)"));
  }
}

TEST(Embed, RefusesAnIdOutOfRange) {
  const Embedding layer{ones({3, 2})};
  const auto lookup = jit(vmap([&](Tensor id) { return embed(layer, id); }));
  EXPECT_EQ(sum(lookup(tensor({0, 2}))).item<float>(), 4);
  for (const int id : {-1, 3}) {
    EXPECT_THAT([&] { return lookup(tensor({0, id})); }, fails_with("an id is outside [0, 3)"));
  }
}

TEST(Attention, TakesAnAdditiveMaskOnlyAsItsBias) {
  const Tensor x = reshape(linspace(-1, 1, 12), {1, 3, 2, 2}), is_seen = causal_mask(3, 3);
  const Tensor additive = where(is_seen, 0.0, -INFINITY);
  const std::vector<float> wanted = attention(x, x, x, is_seen).to_vector<float>();
  EXPECT_THAT([&] { return attention(x, x, x, additive); }, fails_with("as attention's bias"));
  EXPECT_THAT(attention(x, x, x, {}, additive).to_vector<float>(),
              Pointwise(FloatNear(1e-6), wanted));
  EXPECT_THAT(attention(x, x, x, astype(is_seen, i32)).to_vector<float>(),
              Pointwise(FloatNear(1e-6), wanted));
}

TEST(IsWeight, KnowsHuggingFacesNames) {
  const Tensor matrix = zeros({2, 2}), vector = zeros({2});
  for (const char* name : {"h.0.attn.c_attn.weight", "wte.weight", "Dense_0/kernel", "blocks.1.w",
                           "model.layers.3.mlp.down_proj.weight"}) {
    EXPECT_TRUE(is_weight(name, matrix)) << name;
  }
  for (const char* name : {"h.0.ln_1.weight", "model.norm.weight", "h.0.attn.c_attn.bias",
                           "vit.embeddings.cls_token", "blocks.norm1.gain"}) {
    EXPECT_FALSE(is_weight(name, vector)) << name;
    EXPECT_FALSE(is_weight(name, matrix)) << name;  // As in stacked layers.
  }
}

TEST(Layers, AnErrorNamesTheLayerAndItsCaller) {
  const Linear layer{zeros({3, 2}), zeros({2})};
  const std::string here = "layers_test.cc:" + std::to_string(__LINE__ + 1);
  const auto mismatch = [&] { return linear(layer, zeros({4})); };
  EXPECT_THAT(mismatch, ThrowsMessage<Error>(AllOf(HasSubstr("linear: "), HasSubstr(here))));
}

}  // namespace
}  // namespace weft::nn
