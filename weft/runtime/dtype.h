#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace weft {

enum class DType : uint8_t { boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64 };
using enum DType;

// All that a dtype means. Its place in the enum means nothing, but files store it.
struct DTypeInfo {
  enum class Kind : uint8_t { boolean, signed_integer, unsigned_integer, floating };

  DType dtype;
  Kind kind;
  int bits;  // In memory. A bool takes a byte, which is 0 or 1.
  std::string_view name, mlir, numpy, safetensors;
  std::array<DType, 2> wider;  // Its edges in the lattice of promotion, which is JAX's.
};

// clang-format off
inline constexpr DTypeInfo kDTypes[] = {
    {boolean, DTypeInfo::Kind::boolean,          8,  "bool", "i1",   "b1", "BOOL", {i8, u8}},
    {i8,      DTypeInfo::Kind::signed_integer,   8,  "i8",   "i8",   "i1", "I8",   {i16, i16}},
    {i16,     DTypeInfo::Kind::signed_integer,   16, "i16",  "i16",  "i2", "I16",  {i32, i32}},
    {i32,     DTypeInfo::Kind::signed_integer,   32, "i32",  "i32",  "i4", "I32",  {i64, i64}},
    {i64,     DTypeInfo::Kind::signed_integer,   64, "i64",  "i64",  "i8", "I64",  {f16, bf16}},
    {u8,      DTypeInfo::Kind::unsigned_integer, 8,  "u8",   "ui8",  "u1", "U8",   {u16, i16}},
    {u16,     DTypeInfo::Kind::unsigned_integer, 16, "u16",  "ui16", "u2", "U16",  {u32, i32}},
    {u32,     DTypeInfo::Kind::unsigned_integer, 32, "u32",  "ui32", "u4", "U32",  {u64, i64}},
    {u64,     DTypeInfo::Kind::unsigned_integer, 64, "u64",  "ui64", "u8", "U64",  {f16, bf16}},
    {f16,     DTypeInfo::Kind::floating,         16, "f16",  "f16",  "f2", "F16",  {f32, f32}},
    {bf16,    DTypeInfo::Kind::floating,         16, "bf16", "bf16", "V2", "BF16", {f32, f32}},
    {f32,     DTypeInfo::Kind::floating,         32, "f32",  "f32",  "f4", "F32",  {f64, f64}},
    {f64,     DTypeInfo::Kind::floating,         64, "f64",  "f64",  "f8", "F64",  {f64, f64}},
};
// clang-format on

inline constexpr auto kAllDTypes = [] {
  std::array<DType, std::size(kDTypes)> all{};
  for (size_t i = 0; i < all.size(); ++i) all[i] = kDTypes[i].dtype;
  return all;
}();

constexpr const DTypeInfo& describe_dtype(DType dtype) { return kDTypes[static_cast<int>(dtype)]; }

// The first dtype of this kind and width.
constexpr std::optional<DType> dtype_with(DTypeInfo::Kind kind, int bits) {
  for (const DTypeInfo& info : kDTypes) {
    if (info.kind == kind && info.bits == bits) return info.dtype;
  }
  return std::nullopt;
}

constexpr std::string_view name_of(DType dtype) { return describe_dtype(dtype).name; }
// Bytes per element.
constexpr int64_t size_of(DType dtype) { return describe_dtype(dtype).bits / 8; }

constexpr bool is_float(DType dtype) {
  return describe_dtype(dtype).kind == DTypeInfo::Kind::floating;
}
constexpr bool is_signed_integer(DType dtype) {
  return describe_dtype(dtype).kind == DTypeInfo::Kind::signed_integer;
}
constexpr bool is_unsigned_integer(DType dtype) {
  return describe_dtype(dtype).kind == DTypeInfo::Kind::unsigned_integer;
}
constexpr bool is_integer(DType dtype) {
  return is_signed_integer(dtype) || is_unsigned_integer(dtype);
}

// The narrowest dtype to which both promote. Only i64 and u64 have none, and give f64.
DType promote(DType a, DType b);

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
    using Kind = DTypeInfo::Kind;
    return *dtype_with(std::is_signed_v<U> ? Kind::signed_integer : Kind::unsigned_integer,
                       8 * sizeof(U));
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
