#include "weft/runtime/dtype.h"

#include <cmath>

#include "gtest/gtest.h"

namespace weft {
namespace {

template <typename T>
void expect_every_value_survives() {
  for (int bits = 0; bits < 1 << 16; ++bits) {
    T value;
    value.bits = bits;
    const auto wide = static_cast<float>(value);
    if (!std::isnan(wide)) ASSERT_EQ(T(wide).bits, bits);
  }
}

TEST(DType, SixteenBitFloatsSurviveWidening) {
  expect_every_value_survives<Float16>();
  expect_every_value_survives<BFloat16>();
}

TEST(DType, NarrowingRoundsOnceToEven) {
  EXPECT_EQ(Float16(1 + 0x1p-11).bits, 0x3c00);
  EXPECT_EQ(Float16(1 + 0x1p-11 + 0x1p-40).bits, 0x3c01);
  EXPECT_EQ(Float16(65519).bits, 0x7bff);
  EXPECT_EQ(Float16(65520).bits, 0x7c00);
  EXPECT_EQ(BFloat16(1 + 3 * 0x1p-8).bits, 0x3f82);
  EXPECT_TRUE(std::isnan(static_cast<float>(BFloat16(NAN))));
}

}  // namespace
}  // namespace weft
