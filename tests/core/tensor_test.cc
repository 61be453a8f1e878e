// Tensors outside jit: their elements, their dtypes, and the messages for mistakes.

#include <cmath>

#include "tests/core/checks.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

// The type of what `f` returns, from a trace alone.
std::string traced_type(const std::function<Tensor()>& f) {
  std::string type;
  jit([&] { return type = type_string(f()), None(); }, reference_options())();
  return type;
}

TEST(TensorTest, CopiesOrBorrowsItsElements) {
  std::vector<float> values = {1, 2, 3, 4};
  const Tensor copied = tensor(values, {2, 2}), borrowed = borrow(std::span(values), {4});
  values[0] = 9;
  EXPECT_THAT(copied.data<float>(), ElementsAre(1, 2, 3, 4));
  EXPECT_EQ(borrowed.data<float>().data(), values.data());
  EXPECT_THAT((borrowed + 1).to_vector<int>(), ElementsAre(10, 3, 4, 5));
  EXPECT_EQ(reshape(copied, {4}).data<float>().data(), copied.data<float>().data());
  EXPECT_EQ(copied[1][-1].item<double>(), 4);
}

TEST(TensorTest, Prints) {
  EXPECT_EQ(to_string(tensor({1.5f, 0.1f, -3.f, NAN}, {2, 2})),
            "f32[2, 2] [[1.5, 0.1],\n           [-3, nan]]");
  EXPECT_EQ(to_string(arange(1000)), "i32[1000] [0, 1, 2, ..., 997, 998, 999]");
  EXPECT_EQ(to_string(scalar(true)), "bool[] true");
  EXPECT_EQ(to_string(full({1}, 0.5, bf16)), "bf16[1] [0.5]");
  EXPECT_EQ(to_string(zeros({0, 2})), "f32[0, 2] []");
}

TEST(TensorTest, PromotesAsJaxDoes) {
  const DType rows[][3] = {{boolean, u8, u8}, {i8, u8, i16},    {i32, u16, i32},
                           {i32, u32, i64},   {i8, u64, f64},   {i64, f16, f16},
                           {f16, bf16, f32},  {bf16, f32, f32}, {f32, f64, f64}};
  for (const auto& row : rows) {
    EXPECT_EQ(traced_type([&] { return zeros({}, row[0]) + zeros({}, row[1]); }),
              type_string(zeros({}, row[2])));
  }
  EXPECT_EQ(traced_type([] { return zeros({}, bf16) * 0.1; }), "bf16[]");
  EXPECT_EQ(traced_type([] { return zeros({}, u8) + 1; }), "u8[]");
  EXPECT_EQ(traced_type([] { return zeros({}, i32) * 0.5; }), "f32[]");
  EXPECT_EQ(traced_type([] { return zeros({}, boolean) + 1; }), "i32[]");
  EXPECT_EQ(traced_type([] { return where(zeros({2}) > 0, 1.0, 0); }), "f32[2]");
  EXPECT_EQ(traced_type([] { return sum(zeros({2}, boolean)); }), "i32[]");
  EXPECT_EQ(traced_type([] { return mean(zeros({2}, f16)); }), "f16[]");
}

TEST(TensorTest, WeakScalarsKeepTheirPrecision) {
  const Tensor rate = Tensor(0.1) * 3;
  EXPECT_TRUE(rate.is_weak());
  EXPECT_EQ((rate * ones({}, f64)).item<double>(), 0.1 * 3);
  EXPECT_EQ((rate * ones({}, f16)).dtype(), f16);
  EXPECT_EQ((ones({}, u64) + 0xFFFF'FFFF'FFFF'FFF0).item<uint64_t>(), 0xFFFF'FFFF'FFFF'FFF1);
}

TEST(TensorTest, RefusesAnIntegerThatDoesNotFit) {
  const Tensor bytes = ones({2}, u8);
  EXPECT_THAT((bytes + 200).to_vector<int>(), ElementsAre(201, 201));
  EXPECT_ERROR(bytes + 300,
               "the integer 300 does not fit in u8");  // Not a hit on the program above.
  EXPECT_ERROR(bytes > -1, "the integer -1 does not fit in u8");
  EXPECT_ERROR(full({2}, 128, i8), "the integer 128 does not fit in i8");
}

TEST(TensorTest, SpecialValues) {
  const Tensor x = tensor({2.f, -NAN, -INFINITY, NAN});
  EXPECT_EQ(argmax(x).item<int>(), 1);
  EXPECT_THAT(argsort(x).to_vector<int>(), ElementsAre(2, 0, 1, 3));
  EXPECT_THAT(top_k(x, 3).second.to_vector<int>(), ElementsAre(1, 3, 0));
  EXPECT_EQ(logsumexp(full({2}, -INFINITY)).item<float>(), -INFINITY);
  EXPECT_EQ(logaddexp(scalar(-INFINITY), -INFINITY).item<float>(), -INFINITY);
  EXPECT_THAT(softmax(0.3 * tensor({3e10f, 1e10f, -2e10f})).data<float>(), ElementsAre(1, 0, 0));
  EXPECT_EQ(sum(ones({3000}, bf16)).item<float>(),
            3008);  // The nearest bf16; summing in bf16 stops at 256.
}

TEST(TensorTest, AnErrorNamesTheOpTheShapesAndTheLine) {
  const Tensor a = zeros({2, 3}), b = zeros({4, 5});
  const std::string here = "tensor_test.cc:" + std::to_string(__LINE__ + 1) + ")";
  EXPECT_ERROR(a + b, here);
  EXPECT_ERROR(a + b, "operator+: cannot broadcast f32[2, 3] and f32[4, 5] together");
  EXPECT_ERROR(matmul(a, b), "matmul: cannot multiply f32[2, 3] by f32[4, 5]");
  EXPECT_ERROR(matmul(zeros({2, 1, 1}), zeros({3, 1, 1})),
               "cannot multiply f32[2, 1, 1] by f32[3, 1, 1]");
  EXPECT_ERROR(softmax(a, 2), "softmax: axis 2 is out of range for rank 2");
  EXPECT_ERROR(sum(a, {0, -2}), "axis 0 is given twice");
  EXPECT_ERROR(max(zeros({0})), "f32[0] has no element to choose");
  EXPECT_ERROR(reshape(a, {4, -1}), "cannot give f32[2, 3] the shape [4, -1]");
  EXPECT_ERROR(transpose(a, 0), "[0] is not a permutation of 2 axes");
  EXPECT_ERROR(concatenate({a, b}), "cannot join f32[2, 3] and f32[4, 5] along axis 0");
  EXPECT_ERROR(stack({}), "needs at least one tensor");
  EXPECT_ERROR(split(a, 2, 1), "into 2 equal parts");
  EXPECT_ERROR(a[2], "index 2 is out of range for axis 0 of f32[2, 3]");
  EXPECT_ERROR(take(a, a), "indices must be integers, not f32[2, 3]");
  EXPECT_ERROR(dynamic_slice(a, {0, 0}, {3, 1}), "a block of shape [3, 1] does not fit");
  EXPECT_ERROR(scatter(arange(3), 0, 0.5), "cannot write");
  EXPECT_ERROR(einsum("ij,jk", a, b), "'j' has the size 3, but 4");
  EXPECT_ERROR(einsum("ij->k", a), "the output label 'k'");
  EXPECT_ERROR(einsum("i.j", a), "is not letters");
  EXPECT_ERROR(conv(zeros({1, 4, 3}), zeros({2, 2, 5})), "the kernel f32[2, 2, 5] does not suit");
  EXPECT_ERROR(max_pool(zeros({1, 4, 3}), {5}), "larger than the padded");
  EXPECT_ERROR(a & a, "operator&: is not defined for f32");
  EXPECT_ERROR(exp(Tensor()), "exp: the tensor holds nothing");
  EXPECT_ERROR(zeros({-1}), "zeros: ");
  EXPECT_ERROR(zeros({1 << 20, 1 << 20}), "memory");
  EXPECT_ERROR(tensor({1, 2, 3}, {2, 2}), "i32[2, 2] has 4 elements, but 3 were given");
  EXPECT_ERROR(a.item<float>(), "has 6 elements, not one");
  EXPECT_ERROR(a.data<int>(), "cannot view f32[2, 3] as i32");
}

// The values are JAX's, from jax.random.key(42).
TEST(RandomTest, MatchesJax) {
  const Tensor key = random::key(42);
  EXPECT_THAT(random::split(key).second.data<uint32_t>(), ElementsAre(64467757u, 2916123636u));
  EXPECT_THAT(random::fold_in(key, 7).data<uint32_t>(), ElementsAre(2547012911u, 1371500959u));
  EXPECT_THAT(random::bits(key, {3}).data<uint32_t>(),
              ElementsAre(2098992034u, 2919706841u, 2646866425u));
  EXPECT_TRUE(near(random::uniform(key, {3}), doubles({0.48870957, 0.6797972, 0.6162715})));
  EXPECT_TRUE(near(random::normal(key, {3}), doubles({-0.028304616, 0.46713185, 0.29570296})));
  EXPECT_TRUE(
      near(random::truncated_normal(key, -1, 2, {3}), doubles({0.14770006, 0.5684449, 0.4210255})));
  EXPECT_TRUE(near(random::gumbel(key, {3}), doubles({0.3340934, 0.95201945, 0.72553056})));
}

TEST(RandomTest, HasTheRightDistributions) {
  constexpr int64_t kCount = 4000;
  const Tensors results = jit([](Tensor key) {
    const Tensor dice = random::randint(key, {kCount}, 1, 7);
    const Tensor drawn =
        random::categorical(key, broadcast_to(log(tensor({0.1f, 0.6f, 0.3f})), {kCount, 3}));
    return Tensors{mean(random::bernoulli(key, 0.2, {kCount})), mean(one_hot(dice - 1, 6), 0),
                   mean(one_hot(drawn, 3), 0), max(random::uniform(key, {kCount}, bf16, 100, 101)),
                   random::permutation(key, 50)};
  })(random::key(1));
  EXPECT_TRUE(near(results[0], scalar(0.2), 0.02));
  EXPECT_TRUE(near(results[1], full({6}, 1.0 / 6), 0.02));
  EXPECT_TRUE(near(results[2], doubles({0.1, 0.6, 0.3}), 0.02));
  EXPECT_EQ(results[3].item<float>(), 100.5);
  EXPECT_FALSE(near(results[4], arange(50)));
  EXPECT_TRUE(near(sort(results[4]), arange(50)));
  EXPECT_ERROR(random::normal(zeros({2}), {1}), "a key is u32[2], not f32[2]");
}

}  // namespace
}  // namespace weft::test
