// The comparison on which the other tests here rely.

#include "tests/compiler/agreement.h"

#include <cmath>

namespace weft {
namespace {

Tensor floats(const std::vector<float>& elements) { return tensor(elements); }

TEST(Agreement, ALargeElementHidesNoErrorInTheOthers) {
  EXPECT_TRUE(agrees(floats({1.00001e9, 1.00001, 2}), floats({1e9, 1, 2})));
  EXPECT_FALSE(agrees(floats({1e9, 1.001, 2}), floats({1e9, 1, 2})));
  EXPECT_FALSE(agrees(floats({1e9, 1.001}), floats({1e9, 1})));
  EXPECT_FALSE(agrees(floats({INFINITY, 1.001}), floats({INFINITY, 1})));
}

TEST(Agreement, NansAndInfinitiesMustBeInTheSamePlaces) {
  const float values[] = {NAN, INFINITY, -INFINITY, 3e38, 0};
  for (const float& got : values) {
    for (const float& wanted : values) {
      EXPECT_EQ(bool(agrees(floats({1, got}), floats({1, wanted}))), &got == &wanted)
          << got << " for " << wanted;
    }
  }
}

TEST(Agreement, IntegersAndShapesMustBeEqual) {
  EXPECT_FALSE(agrees(tensor({1'000'000}), tensor({1'000'001})));
  EXPECT_FALSE(agrees(floats({1}), floats({1, 1})));
}

}  // namespace
}  // namespace weft
