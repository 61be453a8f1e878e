#include "weft/runtime/dtype.h"

#include <algorithm>
#include <bit>
#include <cmath>

namespace weft {
namespace {

static_assert(std::ranges::is_sorted(kAllDTypes), "the table follows the enum");

constexpr bool promotes_to(DType from, DType to) {
  return from == to || std::ranges::any_of(describe_dtype(from).wider, [&](DType next) {
           return next != from && promotes_to(next, to);
         });
}

constexpr DType least_upper_bound(DType a, DType b) {
  const auto is_bound = [&](DType x) { return promotes_to(a, x) && promotes_to(b, x); };
  for (const DType least : kAllDTypes) {
    const auto is_above = [&](DType other) {
      return !is_bound(other) || promotes_to(least, other);
    };
    if (is_bound(least) && std::ranges::all_of(kAllDTypes, is_above)) return least;
  }
  return f64;
}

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

DType promote(DType a, DType b) {
  static const auto table = [] {
    std::array<std::array<DType, kAllDTypes.size()>, kAllDTypes.size()> bounds;
    for (size_t i = 0; i < bounds.size(); ++i) {
      for (size_t j = 0; j < bounds.size(); ++j) {
        bounds[i][j] = least_upper_bound(kAllDTypes[i], kAllDTypes[j]);
      }
    }
    return bounds;
  }();
  return table[static_cast<int>(a)][static_cast<int>(b)];
}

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
