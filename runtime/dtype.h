#ifndef WEFT_RUNTIME_DTYPE_H_
#define WEFT_RUNTIME_DTYPE_H_

#include <cstdint>
#include <string_view>
#include <type_traits>

namespace weft {

enum class DType : uint8_t { boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64 };
using enum DType;

inline constexpr DType kAllDTypes[] = {boolean, i8,  i16, i32,  i64, u8, u16,
                                       u32,     u64, f16, bf16, f32, f64};

// "bool", "i32", "bf16" and so on.
std::string_view name_of(DType dtype);
// Bytes per element. A bool takes one byte, which is 0 or 1.
int64_t size_of(DType dtype);

constexpr bool is_float(DType dtype) { return dtype >= f16; }
constexpr bool is_signed_integer(DType dtype) { return dtype >= i8 && dtype <= i64; }
constexpr bool is_unsigned_integer(DType dtype) { return dtype >= u8 && dtype <= u64; }
constexpr bool is_integer(DType dtype) { return dtype >= i8 && dtype <= u64; }

// The 16-bit floats, for storage alone. Conversion rounds to nearest, ties to even.
struct Float16 {
  Float16() = default;
  explicit Float16(double value);
  explicit operator float() const;
  uint16_t bits;
};

struct BFloat16 {
  BFloat16() = default;
  explicit BFloat16(double value);
  explicit operator float() const;
  uint16_t bits;
};

template <typename T>
consteval DType dtype_of() {
  using U = std::remove_cv_t<T>;
  if constexpr (std::is_same_v<U, bool>) {
    return boolean;
  } else if constexpr (std::is_integral_v<U>) {
    constexpr int kLog2Size = sizeof(U) == 8 ? 3 : sizeof(U) / 2;
    return static_cast<DType>(static_cast<int>(std::is_signed_v<U> ? i8 : u8) + kLog2Size);
  } else if constexpr (std::is_same_v<U, Float16>) {
    return f16;
  } else if constexpr (std::is_same_v<U, BFloat16>) {
    return bf16;
  } else if constexpr (std::is_same_v<U, float>) {
    return f32;
  } else {
    static_assert(std::is_same_v<U, double>, "this C++ type is not a tensor element type");
    return f64;
  }
}

}  // namespace weft

#endif  // WEFT_RUNTIME_DTYPE_H_
