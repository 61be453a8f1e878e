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
  if (a == boolean || b == boolean) return a == boolean ? b : a;
  const auto is_bound = [&](DType x) { return promotes_to(a, x) && promotes_to(b, x); };
  for (const DType least : kAllDTypes) {
    const auto is_above = [&](DType other) {
      return !is_bound(other) || promotes_to(least, other);
    };
    if (is_bound(least) && std::ranges::all_of(kAllDTypes, is_above)) return least;
  }
  return f64;
}

using Specials = FloatFormat::Specials;

// Rounds once, from the double: going through float would round twice.
uint16_t encode(const FloatFormat& format, double value) {
  const uint64_t sign = std::signbit(value) && format.is_signed() ? format.sign_bit() : 0;
  if (std::isnan(value) || (!format.is_signed() && value <= 0)) return sign | format.nan();
  if (std::isinf(value)) return sign | format.overflow();
  const int least = format.is_signed() - format.bias;
  const int exponent = std::max(std::ilogb(value), least);
  // The significand's leading one, and any carry out of rounding, add themselves to the exponent.
  const int64_t significand =
      std::llrint(std::ldexp(std::abs(value), format.mantissa_bits - exponent));
  const int64_t biased = int64_t{exponent + format.bias - 1} * (1 << format.mantissa_bits);
  const uint64_t magnitude = std::clamp<int64_t>(biased + significand, 0, format.overflow());
  return magnitude == 0 && format.specials == Specials::nan_negative_zero ? 0 : sign | magnitude;
}

float decode(const FloatFormat& format, uint16_t bits) {
  const uint64_t magnitude = bits & (format.sign_bit() - 1);
  const bool is_negative = bits & format.sign_bit();
  if (format.specials == Specials::nan_negative_zero && is_negative && magnitude == 0) return NAN;
  const int exponent = magnitude >> format.mantissa_bits, one = 1 << format.mantissa_bits;
  const bool is_denormal = exponent == 0 && format.is_signed();
  float size = std::ldexp(static_cast<float>(magnitude % one + (is_denormal ? 0 : one)),
                          exponent + is_denormal - format.bias - format.mantissa_bits);
  if (magnitude > format.largest()) {
    size = format.specials == Specials::ieee && magnitude == format.overflow() ? INFINITY : NAN;
  }
  return is_negative ? -size : size;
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

uint16_t to_bits(DType dtype, double value) {
  if (is_float(dtype)) return encode(describe_dtype(dtype).format, value);
  const double lowest = dtype == i4 ? -8 : 0;
  return std::isnan(value) ? 0 : static_cast<int>(std::clamp(value, lowest, lowest + 15)) & 15;
}

float from_bits(DType dtype, uint16_t bits) {
  if (is_float(dtype)) return decode(describe_dtype(dtype).format, bits);
  return (bits & 7) + (dtype == i4 ? -(bits & 8) : bits & 8);
}

Float16::Float16(double value) : bits(to_bits(f16, value)) {}

Float16::operator float() const { return from_bits(f16, bits); }

BFloat16::BFloat16(double value) : bits(to_bits(bf16, value)) {}

BFloat16::operator float() const { return std::bit_cast<float>(uint32_t{bits} << 16); }

}  // namespace weft
