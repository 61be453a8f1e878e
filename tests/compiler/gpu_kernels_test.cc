// GPU kernels on the simulator, at sizes that take several warps, blocks and tiles.

#include "gtest/gtest.h"

#include "tests/compiler/programs.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

ProgramStats check(const Function& function, const Tensors& inputs, Options options = {}) {
  options.runtime = "gpu-sim";
  return expect_agreement(function, inputs, options);
}

// Whole numbers in [0, count), with many repeats.
Tensor indices_from(const Tensor& x, int count) { return astype(abs(x) * (count - 1), i32); }

TEST(GpuKernels, VectorsLeaveNoElementOut) {
  const auto function = [](Tensors x) { return Tensors{exp(x[0]) + x[0], max(x[0])}; };
  for (int64_t size : {1, 3, 1028, 100003}) check(function, {sample({size})});
}

TEST(GpuKernels, RowsOfAnyLength) {
  const auto function = [](Tensors x) { return Tensors{softmax(x[0], -1), sum(x[0], -1)}; };
  for (const Shape& shape : {Shape{1001, 8}, {67, 33}, {130, 768}, {3, 5003}, {1, 1 << 17}})
    check(function, {sample(shape)});
}

TEST(GpuKernels, LayerNormAndItsGradientTakeOnePassOverTheRows) {
  for (int64_t width : {203, 256}) {
    const Shape shape = {1024, width};
    const ProgramStats stats = check(with_gradients(layer_norm), {sample(shape), sample({width}),
                                                                  sample({width}), sample(shape)});
    EXPECT_LE(stats.kernels, 2);  // The other adds up the blocks of the column sums.
    EXPECT_LT(stats.temp_bytes, 1024 * width);
  }
}

TEST(GpuKernels, SoftmaxOfHugeValuesIsExact) {
  const auto function =
      jit([](Tensor x) { return softmax(0.3 * x, -1); }, Options{.runtime = "gpu-sim"});
  EXPECT_EQ(function(tensor({3e10F, 1e10F, -2e10F})).to_vector<float>(),
            (std::vector<float>{1, 0, 0}));
}

TEST(GpuKernels, TransposesOfWholeAndRaggedTiles) {
  const auto function = [](Tensors x) { return Tensors{einsum("abc->cab", x[0]) * x[1] + 1}; };
  EXPECT_EQ(check(function, {sample({2, 64, 96}), sample({96, 2, 64})}).kernels, 1);
  check(function, {sample({3, 45, 17}), sample({17, 3, 45})});
}

TEST(GpuKernels, AttentionKeepsNoSquareArray) {
  const Shape shape = {256, 16, 4};
  const ProgramStats stats = check(with_gradients(two_attention_layers),
                                   {sample(shape), sample(shape), sample(shape), sample(shape)});
  EXPECT_LT(stats.temp_bytes, 16 * 256 * 256 * 4 / 2);
}

TEST(GpuKernels, AttentionOfRaggedSizes) {
  const Shape shape = {65, 9, 20};
  check(with_gradients(causal_attention),
        {sample(shape), sample(shape), sample(shape), sample(shape)});
}

TEST(GpuKernels, AttentionStopsAtTheDiagonal) {
  const Shape shape = {128, 8, 16};
  EXPECT_TRUE(has_a_causal_kernel([](Tensors x) { return Tensors{causal_attention(x)}; },
                                  {sample(shape), sample(shape), sample(shape)},
                                  {.runtime = "gpu-sim"}));
}

TEST(GpuKernels, AttentionKeepsNansAndInfinitiesAtMaskedPlaces) {
  expect_masked_values_to_count({128, 8, 16}, {.runtime = "gpu-sim"});
}

TEST(GpuKernels, AttentionOverLeftPadding) {
  expect_padded_rows_to_see_every_key({128, 4, 16}, {.runtime = "gpu-sim"});
}

TEST(GpuKernels, TheLibraryAddsABiasAndAResidual) {
  for (const auto& [formula, lhs, rhs, result] : kMatmuls) {
    SCOPED_TRACE(formula);
    const auto function = [formula](Tensors x) {
      return Tensors{einsum(formula, x[0], x[1]) + x[2] + x[3]};
    };
    const Tensors inputs = {sample(lhs), sample(rhs), sample({result.back()}), sample(result)};
    EXPECT_LE(check(function, inputs).kernels, lhs.size() == 1 ? 2 : 1);
  }
  check([](Tensors x) { return Tensors{matmul(x[0], x[0]) + x[0]}; }, {sample({130, 130})});
}

TEST(GpuKernels, TheLibraryReadsAndWritesBf16) {
  // Small whole numbers, so that no sum is rounded.
  const Tensor x = astype(round(sample({96, 96})), bf16);
  const auto function = [](Tensors t) { return Tensors{einsum("mk,nk->mn", t[0], t[1])}; };
  const ProgramStats stats = check(function, {x, x});
  EXPECT_EQ(stats.kernels, 1);
  EXPECT_EQ(stats.temp_bytes, 0);
}

TEST(GpuKernels, MatmulPrecisionHoldsInTheLibraryAndInKernels) {
  for (int64_t size : {2, 128}) {
    const Tensor x = full({size, size}, 1 + 0x1p-9 + 0x1p-12);
    const auto corner = [&](const char* precision) {
      const Options options{.runtime = "gpu-sim", .matmul_precision = precision};
      return jit([=](Tensor a) { return matmul(a, eye(size)); }, options)(x).to_vector<float>()[0];
    };
    EXPECT_EQ(corner("highest"), 1 + 0x1p-9 + 0x1p-12);
    EXPECT_EQ(corner("tf32"), 1 + 0x1p-9);
    EXPECT_EQ(corner("bf16"), 1);
  }
}

TEST(GpuKernels, IntegerMatmulsAreGenerated) {
  check([](Tensors x) { return Tensors{matmul(indices_from(x[0], 9), indices_from(x[1], 9))}; },
        {sample({70, 130}), sample({130, 52})});
}

TEST(GpuKernels, AnEmbeddingsGradientSumsRepeatedRows) {
  const auto function = [](Tensors x) {
    const auto embed = [&](Tensor table) {
      return sum(take(table, indices_from(x[1], 50), 0) * x[2]);
    };
    return Tensors{grad(embed)(x[0])};
  };
  check(function, {sample({50, 72}), sample({4, 100}), sample({4, 100, 72})});
}

TEST(GpuKernels, SortsAreStableWithinABlockAndAcrossThem) {
  const auto function = [](Tensors x) { return Tensors{argsort(indices_from(x[0], 99), -1)}; };
  for (const Shape& shape : {Shape{5, 700}, {26000}}) {
    const Tensors inputs = {sample(shape)};
    const auto order = [&](const char* runtime) {
      return jit(function, Options{.runtime = runtime})(inputs)[0].to_vector<double>();
    };
    EXPECT_TRUE(order("gpu-sim") == order("reference"));
  }
}

TEST(GpuKernels, ManyUpdatesAreOneLaunchInPlace) {
  Tensors tensors;
  for (int i = 0; i < 60; ++i) tensors.push_back(sample({i == 7 ? 70001 : 900 + i % 3}));
  const auto update = [](Tensors x) {
    return tree_map([](Tensor t) { return t - 0.1 * t / sqrt(t * t + 1); }, x);
  };
  const ProgramStats stats = check(update, tensors);
  EXPECT_EQ(stats.kernels, 1);
  EXPECT_EQ(stats.temp_bytes + stats.copies, 0);
}

TEST(GpuKernels, EverySwitchKeepsTheResult) {
  const auto block = [](Tensors x) {
    const Tensor heads = reshape(matmul(layer_norm(x), x[3]), {64, 8, 17});
    return causal_attention({heads, heads, heads});
  };
  const Tensors inputs = {sample({64, 120}), sample({120}), sample({120}), sample({120, 136}) / 20,
                          sample({64, 8, 17})};
  std::string all;
  for (std::string_view name : Optimization::kNames) all.append(name).append(",");
  for (const Options& options : {Options{}, Options{.fusion = false}, Options{.disable = all}})
    check(with_gradients(block), inputs, options);
}

}  // namespace
}  // namespace weft
