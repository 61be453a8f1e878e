// Loops and branches: their values, their transforms, their effects and their errors.

#include <cmath>
#include <random>

#include "tests/core/checks.h"

namespace weft::test {
namespace {

using testing::ElementsAre;

// h = tanh(w h + x) for each x. The last h follows the squares of all.
Tensor rnn(const Tensor& w, const Tensor& h0, const Tensor& xs, const ScanOptions& options) {
  auto step = [&](Tensor h, Tensor x) {
    h = tanh(matmul(w, h) + x);
    return std::pair(h, square(h));
  };
  const auto [last, squares] = scan(step, h0, xs, options);
  return concatenate({flatten(squares), last});
}

Tensor rnn_on_host(const Tensors& inputs, bool reverse) {
  const auto w = inputs[0].data<double>(), xs = inputs[2].data<double>();
  std::vector<double> h = inputs[1].to_vector<double>(), result(xs.size());
  for (size_t step = 0; step < xs.size(); step += 2) {
    const size_t at = reverse ? xs.size() - 2 - step : step;
    h = {std::tanh(w[0] * h[0] + w[1] * h[1] + xs[at]),
         std::tanh(w[2] * h[0] + w[3] * h[1] + xs[at + 1])};
    for (const int i : {0, 1}) result[at + i] = h[i] * h[i];
  }
  result.insert(result.end(), h.begin(), h.end());
  return doubles(result);
}

// Multiplies x by y until it passes 10.
Tensor grow(const Tensor& x, const Tensor& y, WhileOptions options = {.max_steps = 8}) {
  return while_loop([](Tensor v) { return v < 10; }, [&](Tensor v) { return v * y; }, x, options);
}

Tensor pascal(const Tensor& x) {
  auto inner = [&](Tensor, Tensor a) {
    return fori_loop(1, 3, [&](Tensor j, Tensor c) { return c + x[j] * a; }, a);
  };
  return fori_loop(0, 2, inner, x[0]);
}

// The first carry never changes, the second is overwritten, and the others swap.
Tensor odd_carries(const Tensor& x, const Tensor& y) {
  using State = std::array<Tensor, 4>;
  const State last =
      scan([&](State s, None) { return std::pair(State{s[0], y, s[3], s[2] * s[0]}, None()); },
           State{x, x, y, x}, None(), {.length = 3})
          .first;
  return stack({last.begin(), last.end()});
}

Tensor cube(const Tensor& x) {
  return custom_vjp(
      [](Tensor v) { return std::pair(v * v * v, [v](Tensor g) { return 3 * v * v * g; }); })(x);
}

std::vector<Case> cases() {
  std::vector<Case> all;
  for (const int64_t length : {0, 1, 7}) {
    for (const ScanOptions options : {ScanOptions{},
                                      {.reverse = true, .unroll = 3},
                                      {.checkpoint = true},
                                      {.reverse = true, .checkpoint = true}}) {
      const Tensors inputs = {sample({2, 2}), sample({2}), sample({length, 2})};
      all.push_back({"rnn", [=](const Tensors& in) { return rnn(in[0], in[1], in[2], options); },
                     inputs, rnn_on_host(inputs, options.reverse)});
    }
  }
  auto number = [](double value) { return doubles({value}, {}); };
  const Tensor v = doubles({1, 2, 0.5});
  // clang-format off
  all.insert(all.end(), {
      {OP(grow(x, y)), {number(1.24), number(2)}, number(19.84)},
      {OP(grow(x, y)), {number(11), number(2)}, number(11)},
      {OP(map([&](Tensor e) { return grow(e, y); }, x)), {doubles({3, 7}), number(2)}, doubles({12, 14})},
      {OP(vmap([&](Tensor e) { return grow(e, y); })(x)), {doubles({3, 7, 11}), number(2)}, doubles({12, 14, 11})},
      {OP(pascal(x)), {v}, number(12.25)},
      {OP(odd_carries(x, y)), {number(2), number(3)}, doubles({2, 3, 4, 12})},
      {OP(scan([](Tensor c, Tensor e) { return std::pair(c + e, c); }, 0, x).second), {v}, doubles({0, 1, 3})},
      {OP(scan([](Tensor c, Tensor e) { return std::pair(c + e, c); }, 0, x, {.checkpoint = true}).second), {v}, doubles({0, 1, 3})},
      {OP(cond(x[0] > 1.02, [&] { return y; }, [&] { return x * y; })), {v, v}, doubles({1, 4, 0.25})},
      {OP(cond(x > 0, [](Tensor e) { return sqrt(e); }, [](Tensor) { return Tensor(0); }, x)), {number(4)}, number(2)},
      {OP(switch_case(y[0], [&] { return x; }, [&] { return -x; }, [&] { return x * x; })), {v, tensor({7, -1})}, doubles({1, 4, 0.25})},
      {OP(checkpoint([&](Tensor e) { return sum(e * y) * y; })(x)), {v, number(2)}, number(14)},
      {OP(cube(x) * y), {v, number(2)}, doubles({2, 16, 0.25})},
      {OP(map([&](Tensor e) { return cube(e * y); }, x)), {v, number(2)}, doubles({8, 64, 1})},
      {OP(map(grad([&](Tensor e) { return e * e * y; }), x)), {v, number(2)}, doubles({4, 8, 2})},
  });
  // clang-format on
  return all;
}

TEST(ControlFlowTest, Values) {
  for (const Options& options : all_settings()) check_values(cases(), options);
}

TEST(ControlFlowTest, Gradients) {
  for (const Options& options : all_settings()) {
    if (options.fusion) check_gradients(cases(), options);
  }
}

TEST(ControlFlowTest, HigherDerivatives) { check_higher_derivatives(cases(), reference_options()); }

TEST(ControlFlowTest, Batching) { check_batching(cases(), reference_options()); }

// A seeded nest of loops and branches over a state of three floats. How long a while loop runs, and
// which branch is taken, depends on the state, so lanes go different ways.
class RandomLoops {
 public:
  RandomLoops(unsigned seed, const Tensors& inputs)
      : engine_(seed), w_(inputs[1]), xs_(inputs[2]) {}

  // A body may be traced more than once, so each part is made from a seed of its own.
  Tensor build(const Tensor& h, int depth) {
    auto part = [&, seed = engine_()](const Tensor& state, unsigned salt = 0) {
      return RandomLoops(seed + salt, {h, w_, xs_}).build(state, depth - 1);
    };
    auto digit = [](const Tensor& x) { return astype(abs(x) * 97, i32) % 3; };
    switch (depth == 0 ? engine_() % 3 : 3 + engine_() % 6) {
      case 0:
        return tanh(matmul(w_, h));
      case 1:
        return sin(h * xs_[digit(h[1])]) + 0.5 * flip(h);
      case 2:
        return scatter_add(softmax(h), digit(h[2]), w_[0][0] * h[0]);
      case 3:
        return part(part(h), 1) * 0.5 + h;
      case 4:
        return checkpoint(part)(h);
      case 5:
        return fori_loop(0, 2, [&](Tensor i, Tensor c) { return part(c + xs_[i]); }, h);
      case 6:
        return switch_case(
            digit(h[0]), [&] { return part(h); }, [&] { return part(h, 1); }, [&] { return -h; });
      case 7: {
        const auto [last, ys] =
            scan([&](Tensor c, Tensor x) { return std::pair(part(c + x), c * x); }, h, xs_,
                 {.reverse = engine_() % 2 == 0, .checkpoint = engine_() % 3 == 0});
        return last + mean(ys, 0);
      }
      default: {
        using State = std::pair<Tensor, Tensor>;
        return while_loop([](State s) { return s.first != 0; },
                          [&](State s) { return State(s.first - 1, part(s.second)); },
                          State(digit(h[0]), h), {.max_steps = 2})
            .second;
      }
    }
  }

 private:
  std::mt19937 engine_;
  Tensor w_, xs_;
};

std::vector<Case> random_loops(unsigned first_seed, unsigned count, int depth) {
  std::vector<Case> all;
  for (unsigned seed = first_seed; seed < first_seed + count; ++seed) {
    all.push_back({"seed " + std::to_string(seed),
                   [=](const Tensors& in) { return RandomLoops(seed, in).build(in[0], depth); },
                   {sample({3}, -1, 1), sample({3, 3}, -0.6, 0.6), sample({3, 3}, -1, 1)}});
  }
  return all;
}

TEST(RandomLoopsTest, GradientsMatchFiniteDifferences) {
  check_gradients(random_loops(0, 40, 3), reference_options());
  check_higher_derivatives(random_loops(100, 12, 2), reference_options());
  check_gradients(random_loops(200, 8, 2), default_options());
}

TEST(RandomLoopsTest, VmapMatchesALoopOverLanes) {
  check_batching(random_loops(300, 16, 3), reference_options());
  check_batching(random_loops(400, 3, 2), default_options());
}

TEST(ControlFlowTest, AFinishedLaneDoesNotHangAnInnerLoop) {
  using State = std::pair<Tensor, Tensor>;
  auto triangle = [](Tensor k) {
    auto step = [](State s) {
      const Tensor j = while_loop([&](Tensor i) { return i != s.first; },
                                  [](Tensor i) { return i + 1; }, ones({}, i64));
      return State(s.first - 1, s.second + j);
    };
    return while_loop([](State s) { return s.first > 0; }, step, State(k, 0)).second;
  };
  for (const Options& options : all_settings()) {
    EXPECT_THAT(jit(vmap(triangle), options)(tensor<int64_t>({1, 3})).data<int64_t>(),
                ElementsAre(1, 6));
  }
}

TEST(ControlFlowTest, IdleLanesPutNoNanIntoTheGradient) {
  const Tensor x = doubles({-1, 4}), w = doubles({4}, {1, 1});
  auto branching = [](Tensor a, Tensor xs) {
    return sum(vmap([&](Tensor e) {
      return cond(e > 0, [&] { return sum(sqrt(a * e)); }, [&] { return e; });
    })(xs));
  };
  const auto [by_w, by_x] = grad<0, 1>(branching)(w, x);
  EXPECT_TRUE(near(by_w, doubles({0.5}, {1, 1})));
  EXPECT_TRUE(near(by_x, doubles({1, 0.5})));
  auto looping = [](Tensor a, Tensor xs) {
    auto shrink = [&](Tensor e) {
      return while_loop([](Tensor v) { return v > 3; },
                        [&](Tensor v) { return sum(matmul(a, reshape(sqrt(v), {1}))) / 4; }, e,
                        {.max_steps = 3});
    };
    return sum(vmap(shrink)(xs));
  };
  EXPECT_TRUE(near(grad(looping)(w, x), doubles({0.5}, {1, 1})));
}

TEST(ControlFlowTest, MaxStepsIsEnforcedAndOnlyNeededInReverse) {
  const Tensor one = scalar(1.0), two = scalar(2.0);
  auto unbounded = [&](Tensor y) { return grow(one, y, {}); };
  EXPECT_EQ(jvp(unbounded, two, one).second.item<float>(), 32);  // Of y^4.
  EXPECT_ERROR(grad(unbounded)(two), "give while_loop a max_steps");
  EXPECT_EQ(grad([&](Tensor y) { return y * stop_gradient(unbounded(y)); })(two).item<float>(), 16);
  for (const Options& options : all_settings()) {
    const auto slope = jit(grad([&](Tensor y) { return grow(one, y, {.max_steps = 4}); }), options);
    EXPECT_EQ(slope(two).item<float>(), 32);
    EXPECT_ERROR(slope(scalar(1.5)), "while_loop needs more than max_steps = 4 steps");
    EXPECT_ERROR(jit(vmap(slope), options)(tensor({2.f, 1.5f})), "max_steps = 4");
  }
}

TEST(ControlFlowTest, PrintsOncePerStepAndLiveLane) {
  auto count_down = [](Tensor n) {
    auto step = [](Tensor k) {
      debug_print("k = {}", {k});
      return k - 1;
    };
    return while_loop([](Tensor k) { return k > 0; }, step, n, {.max_steps = 5});
  };
  for (const Options& options : all_settings()) {
    testing::internal::CaptureStderr();
    (void)jit(vmap(count_down), options)(tensor({1, 3}));
    (void)jit(grad(checkpoint(count_down)), options)(scalar(1.5));
    EXPECT_EQ(testing::internal::GetCapturedStderr(),
              "k = 1\nk = 3\nk = 2\nk = 1\nk = 1.5\nk = 0.5\n")
        << describe(options);
  }
  EXPECT_ERROR(debug_print("{} {}", {1}), "the format has 2 {}, but 1");
  EXPECT_ERROR(check_that(tensor({1, -1}) > 0, "sizes are positive"), "sizes are positive");
}

TEST(ControlFlowTest, AScansGradientKeepsInvariantsOnceAndCheckpointsKeepLess) {
  auto temp_bytes = [](bool with_checkpoints) {
    auto loss = [=](Tensor w, Tensor h0) {
      auto step = [&](Tensor h, None) { return std::pair(tanh(matmul(w * 0.5, h)), None()); };
      return sum(scan(step, h0, None(), {.length = 1000, .checkpoint = with_checkpoints}).first);
    };
    const auto gradient = jit(grad(loss), Options());
    gradient.compile(zeros({256, 256}), zeros({256}));
    return gradient.report().program.temp_bytes;
  };
  EXPECT_LT(temp_bytes(false), 4'000'000);
  EXPECT_LT(temp_bytes(true), temp_bytes(false) * 0.6);
}

TEST(ControlFlowTest, Errors) {
  const Tensor x = zeros({2, 3});
  auto keep = [](Tensor c, auto) { return std::pair(c, None()); };
  EXPECT_ERROR(scan([](Tensor, Tensor e) { return std::pair(e, e); }, x, x),
               "scan: the body's carry is f32[3], but the initial carry is f32[2, 3]");
  EXPECT_ERROR(scan(keep, x, std::pair(x, zeros({4}))), "xs (1) has 4 slices, but xs (0) has 2");
  EXPECT_ERROR(scan(keep, x, None()), "needs xs or a length");
  EXPECT_ERROR(while_loop([](Tensor c) { return c > 0; }, std::negate(), x),
               "the condition must be a bool scalar, not bool[2, 3]");
  EXPECT_ERROR(cond(
                   true, [&] { return x; }, [&] { return x[0]; }),
               "one branch's result is f32[2, 3], but another's is f32[3]");
  EXPECT_ERROR(fori_loop(0, 2.5, std::plus(), x), "the stop must be an integer scalar");
  EXPECT_ERROR(vmap(std::plus())(x, zeros({3})),
               "argument (1) has 3 slices, but argument (0) has 2");
  EXPECT_ERROR(map([&](Tensor e) { return e + zeros({2}); }, x),
               "operator+: cannot broadcast f32[3] and f32[2]");
}

}  // namespace
}  // namespace weft::test
