// How exact sums and matmuls are, against values that are known in closed form.

#include <cmath>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_replace.h"
#include "gtest/gtest.h"

#include "tests/compiler/agreement.h"

namespace weft {
namespace {

// Equal terms round the same way at each step, which is the worst case for a sum in sequence.
constexpr float kTerm = 0.1F;

// What a pairwise sum of equal terms may lose, with a short run at its leaves.
double pairwise_bound(int64_t count) { return (std::log2(count) + 8) * 0x1p-24; }

void expect_sums(const Tensor& sums, int64_t count) {
  for (const double total : sums.to_vector<double>()) {
    ASSERT_NEAR(total / (kTerm * static_cast<double>(count)), 1, pairwise_bound(count));
  }
}

TEST(Sums, ArePairwiseAlongAnyAxisOfAnyLength) {
  const std::pair<Shape, std::vector<int>> cases[] = {
      {{1'000'003}, {0}},         {{300'007, 3}, {0}},   {{3, 300'007}, {1}},
      {{20'011, 67}, {0}},        {{2, 50'021, 5}, {1}}, {{1009, 3, 1013}, {0, 2}},
      {{4099, 7, 61, 2}, {0, 2}}, {{1 << 16, 16}, {0}},
  };
  for (const auto& [shape, axes] : cases) {
    for (const char* runtime : {"reference", "thunk", "compiled"}) {
      SCOPED_TRACE(runtime + (" " + testing::PrintToString(shape)));
      const Tensor x = full(shape, kTerm);
      const Tensor sums =
          jit([&](Tensor v) { return sum(v, axes); }, Options{.runtime = runtime})(x);
      expect_sums(sums, x.size() / sums.size());
    }
  }
}

TEST(Sums, ArePairwiseOnAGpu) {
  for (const int axis : {0, 1}) {
    const Shape shape = axis == 0 ? Shape{100'003, 3} : Shape{3, 100'003};
    const auto total = jit([&](Tensor v) { return sum(v, axis); }, Options{.runtime = "gpu-sim"});
    expect_sums(total(full(shape, kTerm)), 100'003);
  }
}

TEST(Sums, AColumnFarFromZeroKeepsItsVariance) {
  const Tensor x = 1000 + sample({300'007, 2}) / 2;
  for (const float variance : jit([](Tensor v) { return var(v, 0); })(x).to_vector<float>()) {
    EXPECT_NEAR(variance, 1.0 / 12, 1e-3);
  }
}

TEST(Sums, CumulativeOnesArePairwiseToo) {
  constexpr int64_t kLength = 200'003;
  for (const int axis : {0, 1}) {
    const Tensor x = full(axis == 0 ? Shape{kLength, 2} : Shape{2, kLength}, kTerm);
    const Tensor sums = jit([&](Tensor v) { return cumsum(v, axis); })(x);
    for (const int64_t count : {int64_t{4099}, int64_t{65'537}, kLength}) {
      expect_sums(slice(sums, axis, count - 1, count), count);
    }
  }
}

TEST(Sums, OfMoreBooleansThanAnI32CountsAreWider) {
  const auto count = [](int64_t size) {
    return jit([=](Tensor x) { return sum(broadcast_to(x, {size, 1 << 16})); })(scalar(true));
  };
  EXPECT_EQ(type_string(count(3)), "i32[]");
  EXPECT_EQ(count((1 << 15) + 1).item<int64_t>(), (int64_t{1} << 31) + (1 << 16));
}

// x times the identity, by a dot with these attributes.
ImportedProgram dot_with(const std::string& attributes, int64_t size) {
  const std::string text = R"(func.func @main(%x: M, %y: M) -> M {
    %0 = stablehlo.dot_general %x, %y, contracting_dims = [1] x [0], $attributes : (M, M) -> M
    return %0 : M
  })";
  const std::string matrix = absl::StrCat("tensor<", size, "x", size, "xf32>");
  return ImportedProgram::parse(
             absl::StrReplaceAll(text, {{"M", matrix}, {"$attributes", attributes}}))
      .with_op_derivatives();
}

std::string algorithm(const std::string& type) {
  return "algorithm = <lhs_precision_type = " + type + ", rhs_precision_type = " + type +
         ", accumulation_type = f32, lhs_component_count = 1, rhs_component_count = 1, "
         "num_primitive_operations = 1, allow_imprecise_accumulation = false>";
}

TEST(Dots, KeepTheirOwnPrecisionThroughTransforms) {
  constexpr float kWhole = 1 + 0x1p-9 + 0x1p-12, kAsTf32 = 1 + 0x1p-9, kAsBf16 = 1;
  const std::tuple<std::string, const char*, float> cases[] = {
      {"precision = [DEFAULT, DEFAULT]", "bf16", kAsBf16},
      {"precision = [HIGH, HIGH]", "bf16", kAsTf32},
      {"precision = [HIGHEST, HIGHEST]", "bf16", kWhole},
      {algorithm("f32"), "bf16", kWhole},
      {algorithm("bf16"), "highest", kAsBf16},
  };
  for (const auto& [attributes, option, wanted] : cases) {
    for (const auto& [runtime, size] :
         {std::pair("reference", 2), {"compiled", 2}, {"compiled", 128}, {"gpu-sim", 128}}) {
      SCOPED_TRACE(attributes + " on " + runtime);
      const ImportedProgram dot = dot_with(attributes, size);
      const auto three_ways = [&](Tensor x, Tensor unit) {
        const auto product = [&](Tensor left) { return dot(left, unit)[0]; };
        const auto [result, pullback] = vjp(product, x);
        return stack({result, std::get<0>(pullback(x)), vmap(product)(stack({x, x}))[1]});
      };
      const Options options{.runtime = runtime, .matmul_precision = option};
      const Tensor results = jit(three_ways, options)(full({size, size}, kWhole), eye(size));
      EXPECT_TRUE(agrees(results, full({3, size, size}, wanted), 0));
    }
  }
}

}  // namespace
}  // namespace weft
