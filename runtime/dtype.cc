#include "weft/runtime/dtype.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace weft {
namespace {

struct Facts {
  std::string_view name;
  int64_t size;
};

constexpr Facts kFacts[] = {{"bool", 1}, {"i8", 1},  {"i16", 2}, {"i32", 4}, {"i64", 8},
                            {"u8", 1},   {"u16", 2}, {"u32", 4}, {"u64", 8}, {"f16", 2},
                            {"bf16", 2}, {"f32", 4}, {"f64", 8}};

// Rounds once, from the double: going through float would round twice.
template <int kFractionBits>
uint16_t encode(double value) {
  constexpr int kMinExponent = 2 - (1 << (14 - kFractionBits));
  constexpr int64_t kInfinity = 0x7fff >> kFractionBits << kFractionBits;
  const uint16_t sign = std::signbit(value) ? 0x8000 : 0;
  if (std::isnan(value)) return sign | kInfinity | 1 << (kFractionBits - 1);
  if (std::isinf(value)) return sign | kInfinity;
  const int exponent = std::max(std::ilogb(value), kMinExponent);
  // The significand's leading one, and any carry out of rounding, add themselves to the exponent.
  const int64_t significand = std::llrint(std::ldexp(std::abs(value), kFractionBits - exponent));
  const int64_t biased = int64_t{exponent - kMinExponent} << kFractionBits;
  return sign | std::min(biased + significand, kInfinity);
}

}  // namespace

std::string_view name_of(DType dtype) { return kFacts[static_cast<int>(dtype)].name; }
int64_t size_of(DType dtype) { return kFacts[static_cast<int>(dtype)].size; }

Float16::Float16(double value) : bits(encode<10>(value)) {}

Float16::operator float() const {
  const int exponent = bits >> 10 & 31;
  const int fraction = bits & 1023;
  float magnitude = fraction == 0 ? INFINITY : NAN;
  if (exponent == 0) {
    magnitude = std::ldexp(static_cast<float>(fraction), -24);
  } else if (exponent < 31) {
    magnitude = std::ldexp(static_cast<float>(fraction + 1024), exponent - 25);
  }
  return bits & 0x8000 ? -magnitude : magnitude;
}

BFloat16::BFloat16(double value) : bits(encode<7>(value)) {}

BFloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace weft
