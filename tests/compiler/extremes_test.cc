// Extremes, their indices and top_k, whose compiled forms share nothing with the reference's.

#include <cmath>

#include "gtest/gtest.h"

#include "tests/compiler/agreement.h"

namespace weft {
namespace {

// Few distinct values, so that most lines have ties. The first lines are all alike, or have NaNs.
Tensor awkward(const Shape& shape, DType dtype) {
  const Tensor line = iota(shape, 0), x = round(3 * sample(shape));
  if (!is_float(dtype)) return astype(where(line == 0, 0, x + 3), dtype);
  const Tensor with_nans = where((line > 1) & (line < 5) & (x == 1), NAN, x);
  return astype(where(line == 0, -INFINITY, where(line == 1, INFINITY, with_nans)), dtype);
}

TEST(Extremes, TheFirstIndexWins) {
  for (DType dtype : {f32, f64, bf16, i32, u8}) {
    expect_agreement(
        [](Tensors x) {
          return Tensors{argmax(x[0], 1), argmin(x[0], 1), argmax(x[0], 0), argmin(x[0])};
        },
        {awkward({9, 203}, dtype)});
  }
}

TEST(Extremes, KeepTheSignsOfZerosAndNans) {
  const auto expect_all = [](const Tensor& results, float wanted) {
    for (float got : results.to_vector<float>()) {
      EXPECT_TRUE(got == wanted || (std::isnan(got) && std::isnan(wanted))) << got;
      EXPECT_EQ(std::signbit(got), std::signbit(wanted)) << got;
    }
  };
  const auto extremes = jit(
      [](Tensor x) {
        return std::pair(concatenate({max(x, 0), max(x, 1)}), concatenate({min(x, 0), min(x, 1)}));
      },
      Options());
  struct Case {
    float diagonal, rest, most, least;
  };
  for (DType dtype : {f32, f64, bf16, f16}) {
    for (const Case& c : {Case{0.0F, -0.0F, 0.0F, -0.0F}, Case{-0.0F, 0.0F, 0.0F, -0.0F},
                          Case{-0.0F, -3, -0.0F, -3}, Case{NAN, -3, NAN, NAN}}) {
      const auto [most, least] = extremes(astype(where(eye(83) > 0, c.diagonal, c.rest), dtype));
      expect_all(most, c.most);
      expect_all(least, c.least);
    }
  }
}

TEST(Extremes, TopKKeepsTiesInOrder) {
  for (DType dtype : {f32, f64, f16, i64, u8}) {
    for (int64_t k : {1, 7, 50, 70}) {
      const auto best = [k](Tensors x) {
        const auto [values, indices] = top_k(x[0], k);
        return Tensors{indices, values};
      };
      expect_agreement(best, {awkward({9, 101}, dtype)});
    }
  }
}

}  // namespace
}  // namespace weft
