#include "gtest/gtest.h"

#include "tests/compiler/programs.h"
#include "tests/scratch_folder.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

TEST(Fusion, LayerNormAndItsGradientTakeOnePassOverTheRows) {
  const ProgramStats stats =
      expect_agreement(with_gradients(layer_norm),
                       {sample({520, 203}), sample({203}), sample({203}), sample({520, 203})});
  EXPECT_LE(stats.kernels, 3);  // The other two add up the blocks of the column sums.
  EXPECT_LT(stats.temp_bytes, 520 * 203);
  EXPECT_EQ(stats.copies, 0);
}

TEST(Fusion, SoftmaxOfHugeValuesIsExact) {
  const auto function = jit([](Tensor x) { return softmax(0.3 * x, -1); }, Options());
  EXPECT_EQ(function(tensor({3e10F, 1e10F, -2e10F})).to_vector<float>(),
            (std::vector<float>{1, 0, 0}));
  EXPECT_EQ(function.report().program.kernels, 1);
}

TEST(Fusion, AttentionKeepsNoSquareArray) {
  const Shape shape = {256, 8, 16};
  const ProgramStats stats =
      expect_agreement(with_gradients(causal_attention),
                       {sample(shape), sample(shape), sample(shape), sample(shape)});
  EXPECT_LT(stats.temp_bytes, 8 * 256 * 256 * 4 / 2);
}

TEST(Fusion, TheBackwardPassComputesAttentionsScoresAgain) {
  const Shape shape = {256, 8, 8};
  const Function function = with_gradients(two_attention_layers);
  const Tensors inputs = {sample(shape), sample(shape), sample(shape), sample(shape)};
  constexpr int64_t kSquareBytes = 8 * 256 * 256 * 4;
  EXPECT_LT(expect_agreement(function, inputs).temp_bytes, kSquareBytes / 2);
  EXPECT_GT(expect_agreement(function, inputs, {.disable = "recompute"}).temp_bytes, kSquareBytes);
}

TEST(Fusion, AttentionAndItsGradientStopAtTheDiagonal) {
  const Shape shape = {256, 8, 16};
  const Tensors inputs = {sample(shape), sample(shape), sample(shape), sample(shape)};
  EXPECT_TRUE(has_a_causal_kernel(with_gradients(causal_attention), inputs, {}));
  EXPECT_FALSE(
      has_a_causal_kernel(with_gradients(causal_attention), inputs, {.disable = "causal"}));
}

TEST(Fusion, AttentionKeepsNansAndInfinitiesAtMaskedPlaces) {
  expect_masked_values_to_count({256, 8, 16}, {});
}

TEST(Fusion, AttentionOverLeftPadding) { expect_padded_rows_to_see_every_key({256, 4, 16}, {}); }

TEST(Fusion, AttentionOfRaggedSizes) {
  const Shape shape = {65, 9, 20};
  expect_agreement(with_gradients(causal_attention),
                   {sample(shape), sample(shape), sample(shape), sample(shape)});
}

TEST(Fusion, PairwiseSumNeedsNoSquareArray) {
  const auto function = [](Tensors x) { return sum(abs(expand_dims(x[0], 1) - x[1]), 1); };
  EXPECT_LT(
      expect_agreement(with_gradients(function), {sample({512}), sample({512}), sample({512})})
          .temp_bytes,
      64 << 10);
}

TEST(Fusion, WhatASumOfWideRowsReadsTwiceIsNotStored) {
  const auto function = [](Tensors x) {
    const Tensor y = tanh(x[0]);
    return Tensors{sum(y * (1 - y), 0), argmax(x[1], 0)};
  };
  EXPECT_EQ(expect_agreement(function, {sample({5, 30011}), sample({5, 30011})}).temp_bytes, 0);
}

TEST(Fusion, ReductionsOfFewColumnsOrShortRows) {
  const auto function = [](Tensors x) {
    const Tensor whole = astype(100 * x[0], i32);
    return Tensors{sum(square(x[0]), 1), max(x[0], 1),       min(whole, 1),     sum(whole, 1),
                   argmax(x[0], 1),      any(whole > 98, 1), all(whole < 99, 1)};
  };
  for (const Shape& shape : {Shape{2, 12007, 3}, {3, 544, 10}, {203, 5, 1}, {203, 21, 1}})
    expect_agreement(function, {sample(shape)});
}

TEST(Fusion, EqualRowsHaveEqualSums) {
  const Tensor rows = tile(sample({1, 43}), {29, 1});
  const std::vector<float> sums =
      jit([](Tensor x) { return sum(x, 1); }, Options())(rows).to_vector<float>();
  EXPECT_EQ(sums, std::vector(29, sums[0]));
}

TEST(Fusion, RollingWindowsAreReadInPlace) {
  const auto rolling = [](Tensors x) {
    return Tensors{avg_pool(x[0], {50}, {.stride = {1}}), max_pool(x[0], {21}, {.stride = {1}})};
  };
  EXPECT_LT(expect_agreement(rolling, {sample({6, 1013, 1})}).temp_bytes, 6 * 1013 * 4);
}

TEST(Fusion, NibblesAreUnpackedOnTheWayToAProduct) {
  const auto product = [](Tensors x) {
    const Tensor nibbles = reshape(stack({x[0] % 16, floor_divide(x[0], 16)}, -1), {300, 512});
    return Tensors{matmul(astype(nibbles, f32) - 8, x[1])};
  };
  const Tensor bytes = astype(127 * sample({300, 256}) + 128, u8);
  EXPECT_LT(expect_agreement(product, {bytes, sample({512})}).temp_bytes, 300 * 512);
}

TEST(Fusion, AnOuterProductIsNeverStored) {
  const auto update = [](Tensors x) { return Tensors{x[0] - einsum("bik,bkj->bij", x[1], x[2])}; };
  const ProgramStats stats =
      expect_agreement(update, {sample({3, 70, 45}), sample({3, 70, 1}), sample({3, 1, 45})});
  EXPECT_EQ(stats.kernels, 1);
  EXPECT_EQ(stats.temp_bytes, 0);
}

TEST(Fusion, ManyPointsTimesATinyMatrixAreOneKernel) {
  const auto move = [](Tensors x) { return Tensors{matmul(x[0], x[1]) + x[2]}; };
  EXPECT_EQ(expect_agreement(move, {sample({20011, 15}), sample({15, 15}), sample({15})}).kernels,
            1);
}

TEST(Fusion, StencilPassesAreNotRecomputed) {
  const auto function = [](Tensors x) {
    for (int pass = 0; pass < 6; ++pass) x[0] = (roll(x[0], 1, 0) + roll(x[0], -1, 1)) / 2;
    return x;
  };
  EXPECT_EQ(expect_agreement(function, {sample({301, 253})}).kernels, 6);
}

TEST(Fusion, RepeatedSquaringCompilesInLinearTime) {
  const auto function = [](Tensors x) {
    for (int step = 0; step < 47; ++step) x[0] = x[0] * x[0];
    return x;
  };
  EXPECT_EQ(expect_agreement(function, {tensor({-1.0F, 0.5F, 0.0F, 1.0F, -0.25F})}).kernels, 1);
}

TEST(Fusion, ALongChainIsCutIntoKernelsOfBoundedLength) {
  const auto kernels = [](int length) {
    const auto chain = [length](Tensors x) {
      for (int step = 0; step < length; ++step) x[0] = sin(x[0]);
      return x;
    };
    return expect_agreement(chain, {sample({64})}).kernels;
  };
  EXPECT_EQ(kernels(40), 1);
  EXPECT_GE(kernels(300), 4);
}

TEST(Fusion, AChainOfShufflesIsExact) {
  for (const int rounds : {5, 24}) {
    const auto shuffle = [rounds](Tensors x) {
      for (int round = 0; round < rounds; ++round) x[0] = transpose(reshape(x[0], {3, -1}));
      return x;
    };
    expect_agreement(shuffle, {sample({3, 100'000})});
  }
}

// LLVM rewrites these as calls of exp2, exp10 and ldexp, which the code does not name.
TEST(Fusion, PowersOfConstants) {
  const auto powers = [](Tensors x) {
    return Tensors{pow(2.0, x[0]), pow(10.0, x[0]), pow(0.25, x[0]),
                   pow(2.0, astype(x[1], x[0].dtype()))};
  };
  for (const DType dtype : {f32, f64})
    expect_agreement(powers, {scalar(1.5, dtype), scalar(3, i32)});
}

TEST(Fusion, PrimeSizesAreSharedBetweenThreads) {
  expect_agreement([](Tensors x) { return Tensors{exp(x[0]) + x[0], max(x[0])}; },
                   {sample({100003})});
}

TEST(Fusion, ManyUpdatesAreOneLaunchInPlace) {
  Tensors tensors;
  for (int i = 0; i < 60; ++i) tensors.push_back(sample({i == 7 ? 70001 : 900 + i % 3}));
  const auto update = [](Tensors x) {
    return tree_map([](Tensor t) { return t - 0.1 * t / sqrt(t * t + 1); }, x);
  };
  const ProgramStats stats = expect_agreement(update, tensors);
  EXPECT_EQ(stats.kernels, 1);
  EXPECT_EQ(stats.temp_bytes + stats.copies, 0);

  // A dump also verifies the generated code, in which the launch calls kernels that come after it.
  const ScratchFolder folder;
  jit(update, Options{.dump_to = folder / "dump"})
      .compile(Tensors(tensors.begin() + 4, tensors.begin() + 9));
  EXPECT_FALSE(std::filesystem::is_empty(folder / "dump"));
}

TEST(Fusion, LargeMatmulsTakeTheirEpilogues) {
  for (const auto& [formula, lhs, rhs, result] : kMatmuls) {
    SCOPED_TRACE(formula);
    const auto function = [formula](Tensors x) {
      return Tensors{maximum(einsum(formula, x[0], x[1]) + x[2], 0) * x[3]};
    };
    const Tensors inputs = {sample(lhs), sample(rhs), sample({result.back()}), sample(result)};
    // A vector times a matrix sums blocks of rows first.
    EXPECT_EQ(expect_agreement(function, inputs).kernels,
              std::string(formula) == "k,kn->n" ? 2 : 1);
    expect_agreement(function, inputs, {.onednn = true});
  }
}

TEST(Fusion, AnEpilogueDoesNotOverwriteAFactor) {
  expect_agreement([](Tensors x) { return Tensors{matmul(x[0], x[0]) + x[0]}; },
                   {sample({260, 260})});
}

TEST(Fusion, EverySwitchKeepsTheResult) {
  const auto block = [](Tensors x) {
    const Tensor heads = reshape(matmul(layer_norm(x), x[3]), {128, 8, 17});
    return causal_attention({heads, heads, heads});
  };
  const Tensors inputs = {sample({128, 520}), sample({520}), sample({520}), sample({520, 136}) / 20,
                          sample({128, 8, 17})};
  std::string all;
  for (std::string_view name : Optimization::kNames) all.append(name).append(",");
  for (const Options& options : {Options{.opt = "quick"}, Options{.fusion = false},
                                 Options{.disable = all}, Options{.vectorize = "off"}}) {
    expect_agreement(with_gradients(block), inputs, options);
  }
}

TEST(Fusion, AutotuningKeepsTheResult) {
  const Tensors inputs = {sample({40, 300}), sample({300, 300})};
  const auto product = [](Tensors x) { return matmul(x[0], x[1]); };
  EXPECT_TRUE(agrees(jit(product, Options{.opt = "autotune"})(inputs),
                     jit(product, Options{.runtime = "reference"})(inputs)));
}

TEST(Fusion, MatmulPrecisionRoundsTheOperands) {
  const Tensor x = full({2, 2}, 1 + 0x1p-9 + 0x1p-12);
  const auto corner = [&](const char* precision) {
    return jit([](Tensor a) { return matmul(a, eye(2)); },
               Options{.matmul_precision = precision})(x)
        .data<float>()[0];
  };
  EXPECT_EQ(corner("highest"), 1 + 0x1p-9 + 0x1p-12);
  EXPECT_EQ(corner("tf32"), 1 + 0x1p-9);
  EXPECT_EQ(corner("bf16"), 1);
  EXPECT_THROW(corner("fp8"), Error);
}

}  // namespace
}  // namespace weft
