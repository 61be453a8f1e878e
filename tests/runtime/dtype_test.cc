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

// jax.numpy.promote_types, in 64-bit mode.
TEST(DType, PromotesAsJaxDoes) {
  const std::array<DType, 3> cases[] = {
      {boolean, u8, u8}, {i8, u8, i16},     {i8, u32, i64},   {i32, u16, i32},  {i8, u64, f64},
      {i64, f16, f16},   {u64, bf16, bf16}, {f16, bf16, f32}, {bf16, f64, f64}, {u16, u32, u32}};
  for (const auto& [a, b, both] : cases) {
    EXPECT_EQ(promote(a, b), both) << name_of(a) << " and " << name_of(b);
    EXPECT_EQ(promote(b, a), both);
  }
}

}  // namespace
}  // namespace weft
