// What the layers do with arguments that other frameworks' users bring.

#include "weft/models/layers.h"

#include <cmath>

#include "gmock/gmock.h"

#include "weft/core/core.h"

namespace weft::nn {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::FloatNear;
using ::testing::HasSubstr;
using ::testing::Pointwise;
using ::testing::ThrowsMessage;

auto fails_with(const std::string& text) { return ThrowsMessage<Error>(HasSubstr(text)); }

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
