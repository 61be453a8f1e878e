#include "gmock/gmock.h"
#include "gtest/gtest.h"

#include "tests/compiler/agreement.h"

namespace weft {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

class Loops : public testing::TestWithParam<const char*> {
 protected:
  ProgramStats check(const Function& function, const Tensors& inputs,
                     const char* disable = "") const {
    return expect_agreement(function, inputs, {.runtime = GetParam(), .disable = disable});
  }
};

INSTANTIATE_TEST_SUITE_P(, Loops, testing::Values("thunk", "compiled", "gpu-sim"));

TEST_P(Loops, ReadingACarryBeforeUpdatingItCopiesNothing) {
  const auto function = [](Tensors x) {
    const auto step = [](Tensor carry, Tensor) {
      return std::pair(dynamic_update_slice_in_dim(carry, slice(carry, 0, 1, 9), 0, 0), carry[0]);
    };
    return leaves(scan(step, x[0], arange(20)));
  };
  EXPECT_EQ(check(function, {sample({1000})}).copies, 0);
  EXPECT_GT(check(function, {sample({1000})}, "in-place").copies, 0);
}

TEST_P(Loops, APivotsRowAndColumnAreReadBeforeTheCarryIsOverwritten) {
  const auto shortest_paths = [](Tensors x) {
    const auto through = [](Tensor k, Tensor d) {
      return minimum(d, dynamic_slice_in_dim(d, k, 1, 1) + dynamic_slice_in_dim(d, k, 1, 0));
    };
    return Tensors{fori_loop(0, 67, through, x[0])};
  };
  const ProgramStats stats = check(shortest_paths, {abs(sample({67, 67}))});
  EXPECT_EQ(stats.copies, 0);
  EXPECT_LT(stats.temp_bytes, 67 * 67 * 4);
}

TEST_P(Loops, LanesFindTheirOwnArgmax) {
  const auto greedy_walk = [](Tensor scores) {
    const auto step = [](Tensor v, Tensor row) {
      const Tensor best = argmax(v + row);
      return std::pair(row - one_hot(best, 40), best);
    };
    return scan(step, zeros({40}), scores).second;
  };
  check([&](Tensors x) { return Tensors{vmap(greedy_walk)(x[0])}; }, {sample({64, 9, 40})});
}

TEST_P(Loops, CarriesMayChangePlaces) {
  const auto function = [](Tensors x) {
    return fori_loop(
        0, 5, [](Tensor, Tensors c) { return Tensors{c[1], c[2], c[0], c[3] + c[0]}; }, x);
  };
  check(function, {sample({3}), sample({3}), sample({3}), sample({3})});
  check(function, {sample({500}), sample({500}), sample({500}), sample({500})});
}

TEST_P(Loops, TwoLoopsFromOneValueKeepApart) {
  const auto function = [](Tensors x) {
    return Tensors{fori_loop(
                       0, 5, [](Tensor, Tensor v) { return v + 1; }, x[0]),
                   fori_loop(0, 7, [](Tensor, Tensor v) { return v * 2; }, x[0]), x[0]};
  };
  EXPECT_EQ(check(function, {sample({16})}).copies, 2);
}

TEST_P(Loops, LanesOfNestedLoopsStopByThemselves) {
  const auto lane = [](Tensor start) {
    const auto round = [](Tensors s) {
      const Tensors inner =
          while_loop([](Tensors t) { return t[0] < 2; },
                     [](Tensors t) { return Tensors{t[0] + 0.25, t[1] + 1}; }, Tensors{s[0], s[1]});
      return Tensors{inner[0] - 3, inner[1], s[2] + 0.375};
    };
    return while_loop([](Tensors s) { return s[2] < 1; }, round,
                      Tensors{start, zeros({}), start})[1];
  };
  const auto function = [&](Tensors x) { return Tensors{vmap(lane)(x[0])}; };
  for (int64_t lanes : {2, 97, 4096}) check(function, {sample({lanes})});
  // A group's carries are in registers, so only the stacked results take memory.
  const Tensors many = {sample({4096})};
  EXPECT_LT(check(function, many).temp_bytes, check(function, many, "lanes").temp_bytes);
}

TEST_P(Loops, AMaskedUpdateTouchesOnlyItsElement) {
  const auto fill = [](Tensor row, Tensor start) {
    const auto step = [](Tensors s) {
      return Tensors{dynamic_update_slice_in_dim(s[0], ones({1}), s[1], 0), s[1] + 1};
    };
    return while_loop([](Tensors s) { return s[1] < 400; }, step, Tensors{row, start})[0];
  };
  const auto function = [&](Tensors x) { return Tensors{vmap(fill)(x[0], x[1])}; };
  const Tensors inputs = {sample({3, 400}), tensor({390, 400, 371})};
  check(function, inputs);
  EXPECT_LT(check(function, inputs, "lanes").temp_bytes, 400 * 4);
  EXPECT_GE(check(function, inputs, "lanes,masked-updates").temp_bytes, 3 * 400 * 4);
}

TEST_P(Loops, ABatchOfRecurrencesAndItsGradient) {
  const auto loss = [](Tensors x) {
    const auto cell = [&](Tensor h, Tensor input) {
      const Tensor next = tanh(matmul(h, x[0]) / 4 + input);
      return std::pair(next, next);
    };
    return sum(square(scan(cell, zeros({48, 20}), x[1]).second));
  };
  check([&](Tensors x) { return grad(loss)(x); }, {sample({20, 20}), sample({9, 48, 20})});
}

TEST_P(Loops, CoupledLanesStayTogether) {
  const auto function = [](Tensors x) {
    return Tensors{
        fori_loop(0, 4, [](Tensor, Tensor v) { return sin(v) + roll(v, 1, 0) - mean(v); }, x[0])};
  };
  check(function, {sample({256})});
}

TEST_P(Loops, ALoopAroundThreadedKernelsAndAConditional) {
  const auto function = [](Tensors x) {
    const auto step = [&](Tensor i, Tensor v) {
      return cond(i % 2 == 0, [&] { return tanh(v + exp(x[1])); }, [&] { return v - mean(v, 0); });
    };
    return Tensors{fori_loop(0, 3, step, x[0])};
  };
  check(function, {sample({320, 250}), sample({250})});
}

TEST_P(Loops, CheckNansNamesTheOpTheLineAndTheIteration) {
  const int line = __LINE__ + 1;
  const auto step = [](Tensor, Tensor v) { return v - 1 + 0 * sqrt(v); };
  const auto function = jit([&](Tensor x) { return fori_loop(0, 9, step, x); },
                            Options{.runtime = GetParam(), .check_nans = true});
  EXPECT_EQ(function(full({3}, 20.0F)).data<float>()[0], 11);
  EXPECT_THAT([&] { return function(full({3}, 2.5F)); },
              ThrowsMessage<Error>(AllOf(HasSubstr("NaN from sqrt"),
                                         HasSubstr("loops_test.cc:" + std::to_string(line)),
                                         HasSubstr("iteration 3"))));
}

TEST(Invariants, AMatrixTimesAVectorIsReadWhereItLies) {
  const auto power_iteration = [](Tensors x) {
    const auto step = [&](Tensor, Tensor v) {
      return tanh(slice(matmul(astype(x[0], f32), v), 0, 0, 100) / 8);
    };
    return Tensors{fori_loop(0, 3, step, x[1])};
  };
  for (DType dtype : {f32, bf16}) {
    const Tensors inputs = {astype(sample({3000, 100}), dtype), sample({100})};
    EXPECT_LT(expect_agreement(power_iteration, inputs).temp_bytes, 3000 * 100);
  }
}

TEST(Invariants, NarrowWeightsAreNotStoredWide) {
  const auto layers = [](Tensors x) {
    const auto step = [&](Tensor, Tensor v) {
      return astype(matmul(astype(v, i32), astype(x[0], i32)) % 7, i8);
    };
    return Tensors{fori_loop(0, 2, step, x[1])};
  };
  const Tensors inputs = {astype(9 * sample({300, 300}), i8), astype(9 * sample({20, 300}), i8)};
  EXPECT_LT(expect_agreement(layers, inputs).temp_bytes, 300 * 300);
}

TEST(Lanes, DoNotEachCopyALargeCarryThatTheyShare) {
  const Function function = [](Tensors x) {
    return fori_loop(
        0, 3,
        [](Tensor i, Tensors state) {
          return Tensors{sin(state[0]), dynamic_update_slice(state[1], ones({1}), {i})};
        },
        x);
  };
  for (const char* runtime : {"compiled", "gpu-sim"}) {
    const Tensors inputs = {sample({4099}), sample({8192})};
    EXPECT_LT(expect_agreement(function, inputs, {.runtime = runtime}).temp_bytes, 1 << 20);
  }
}

}  // namespace
}  // namespace weft
