// The forms of the derivative transforms. ops_test.cc checks each op's rule.

#include "tests/core/checks.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

struct Params {
  Tensor w, steps;
  WEFT_FIELDS(w, steps);
};

TEST(AutodiffTest, ChoosesArgumentsAndReturnsAuxiliaryResults) {
  auto loss = [](const Params& p, const std::string& mode, Tensor scale) {
    return std::pair(sum(square(p.w)) * scale * mode.size(), Tensors{p.w + 1});
  };
  const Params p{tensor({1.f, 2.f}), scalar(3)};
  const auto [result, gradients] = value_and_grad<2, 0>(loss)(p, std::string("ab"), scalar(10.0));
  EXPECT_EQ(result.first.item<float>(), 100);
  EXPECT_EQ(std::get<0>(gradients).item<float>(), 10);
  EXPECT_THAT(std::get<1>(gradients).w.data<float>(), ElementsAre(40, 80));
  EXPECT_EQ(to_string(std::get<1>(gradients).steps), "i32[] 0");
  EXPECT_THAT(grad(loss)(p, std::string(), scalar(1.0)).second[0].data<float>(), ElementsAre(2, 3));
}

TEST(AutodiffTest, APullbackCanBeCalledLaterAndAgain) {
  const Tensor captured = tensor({2.f, 3.f});
  auto f = [&](Tensor x, Tensor y) { return std::pair(x * y * captured, x); };
  const auto [value, pullback, aux] = vjp_with_aux(f, tensor({1.f, 5.f}), scalar(10.0));
  EXPECT_THAT(value.data<float>(), ElementsAre(20, 150));
  EXPECT_THAT(std::get<0>(pullback(tensor({1.f, 0.f}))).data<float>(), ElementsAre(20, 0));
  EXPECT_THAT(std::get<1>(jit(vmap(pullback))(eye(2))).data<float>(), ElementsAre(2, 15));
  EXPECT_ERROR(pullback(ones({3})), "the cotangent is f32[3], but the result is f32[2]");

  // The seed is the result of the very loop that is differentiated, and the loop is used twice.
  auto twice = [](Tensor x) {
    auto fourth_power = [](Tensor v) {
      return fori_loop(0, 2, [](Tensor, Tensor c) { return c * c; }, v);
    };
    const auto both = vjp(fourth_power, x);
    return std::get<0>(both.second(both.first)) + std::get<0>(both.second(Tensor(1)));
  };
  EXPECT_EQ(jit(twice)(scalar(2.0)).item<float>(), 32 * 16 + 32);
}

TEST(AutodiffTest, NestedDerivativesDoNotMix) {
  auto outer = [](Tensor x) { return x * grad([&](Tensor y) { return x + y; })(x); };
  EXPECT_EQ(grad(outer)(1.0).item<double>(), 1);
  EXPECT_EQ(grad(grad(grad([](Tensor x) { return pow(x, 4); })))(2.0).item<double>(), 48);
}

TEST(AutodiffTest, JacobianAndHessian) {
  auto f = [](Tensor x) { return stack({x[0] * x[1], pow(x[1], 3), sum(x)}); };
  const Tensor x = doubles({2, 3}), expected = doubles({3, 2, 0, 27, 1, 1}, {3, 2});
  EXPECT_TRUE(near(jacobian(f)(x), expected));
  EXPECT_TRUE(near(forward_jacobian(f)(x), expected));
  EXPECT_TRUE(near(hessian(f)(x), doubles({0, 1, 1, 0, 0, 0, 0, 18, 0, 0, 0, 0}, {3, 2, 2})));
}

TEST(AutodiffTest, ZerosAreSymbolicAndKinksFollowJax) {
  // The unused result has an infinite slope here.
  EXPECT_EQ(grad([](Tensor x) { return std::pair(x * 2, sqrt(x)); })(0.0).first.item<float>(), 2);
  auto unused_carry = [](Tensor x) {
    using State = std::pair<Tensor, Tensor>;
    return fori_loop(
               0, 2, [](Tensor, State s) { return State(s.first * 2, sqrt(s.first + s.second)); },
               State(x, x))
        .first;
  };
  EXPECT_EQ(grad(unused_carry)(0.0).item<float>(), 4);
  EXPECT_EQ(grad([](Tensor x) { return x * stop_gradient(x); })(3.0).item<float>(), 3);
  EXPECT_EQ(grad([](Tensor x) { return maximum(x, 0); })(0.0).item<float>(), 0.5);
  EXPECT_EQ(grad([](Tensor x) { return pow(x, 0.0) + pow(x, 2.0); })(0.0).item<float>(), 0);
  EXPECT_THAT(grad([](Tensor x) { return max(x); })(tensor({1.f, 0.f, 1.f})).data<float>(),
              ElementsAre(0.5, 0, 0.5));
}

TEST(AutodiffTest, CustomVjpReplacesTheDerivative) {
  const auto clipped_product = custom_vjp([](Tensor x, Tensor y) {
    return std::pair(x * y,
                     [=](Tensor g) { return std::tuple(clip(g * y, -1, 1), clip(g * x, -1, 1)); });
  });
  auto total = [&](Tensor xs, Tensor y) {
    return sum(vmap([&](Tensor x) { return clipped_product(x, y); })(xs));
  };
  const auto [by_xs, by_y] = grad<0, 1>(total)(tensor({0.25f, 7.f}), scalar(5.0));
  EXPECT_THAT(by_xs.data<float>(), ElementsAre(1, 1));
  EXPECT_EQ(by_y.item<float>(), 1.25);

  auto capturing = [](Tensor x) {
    return custom_vjp([&](Tensor y) { return std::pair(x * y, std::negate()); })(x);
  };
  EXPECT_ERROR(grad(capturing)(1.0), "captures a tensor that is being differentiated");
  EXPECT_ERROR(custom_vjp([](Tensor x) { return std::pair(sum(x), std::negate()); })(ones({2})),
               "the pullback's result (0) is f32[], but the argument is f32[2]");
}

TEST(AutodiffTest, ACheckpointIsRunAgainDespiteCse) {
  auto block = [](Tensor w) { return sum(tanh(matmul(w, w))); };
  auto matmuls = [](auto f) {
    const auto step = jit(value_and_grad(f), Options());
    step.compile(zeros({64, 64}));
    return step.report().program.matmuls;
  };
  EXPECT_EQ(matmuls(checkpoint(block)), matmuls(block) + 1);
}

TEST(AutodiffTest, VmapMapsTheChosenAxes) {
  auto dot = [](Tensor x, Tensor y) { return stack({sum(x * y), sum(y)}); };
  const Tensor a = doubles({1, 2, 3, 4, 5, 6}, {2, 3});
  EXPECT_TRUE(near(vmap(dot, {.in_axes = {-1, std::nullopt}, .out_axis = 1})(a, doubles({1, 10})),
                   doubles({41, 52, 63, 11, 11, 11}, {2, 3})));
  EXPECT_TRUE(near(vmap(vmap(grad([](Tensor x) { return x * x; })))(a), a * 2));
  EXPECT_EQ(type_string(vmap(dot)(zeros({0, 3}), zeros({0, 3}))), "f32[0, 2]");
}

TEST(AutodiffTest, Errors) {
  EXPECT_ERROR(grad(std::negate())(ones({2})),
               "grad: the function must return a float scalar, not f32[2]");
  EXPECT_ERROR(grad(std::negate())(scalar(1)), "cannot differentiate by i32[]");
  EXPECT_ERROR(jvp(std::negate(), ones({2}), ones({3})),
               "the tangent is f32[3], but the primal is f32[2]");
}

}  // namespace
}  // namespace weft::test
