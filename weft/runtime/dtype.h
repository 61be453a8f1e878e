#pragma once

#include <array>
#include <complex>
#include <cstdint>
#include <optional>
#include <string_view>
#include <type_traits>

namespace weft {

// clang-format off
enum class DType : uint8_t {
  boolean, i8, i16, i32, i64, u8, u16, u32, u64, f16, bf16, f32, f64, c64, c128, i4, u4,
  f8e3m4, f8e4m3, f8e4m3fn, f8e4m3fnuz, f8e4m3b11fnuz, f8e5m2, f8e5m2fnuz, f8e8m0fnu, f4e2m1fn,
};
// clang-format on
using enum DType;

// The layout of a float's bits.
struct FloatFormat {
  // What it has besides finite numbers.
  enum class Specials : uint8_t {
    ieee,
    nan_all_ones,       // No infinity.
    nan_negative_zero,  // No infinity, and one zero.
    none,
  };

  // Without a mantissa it has only powers of two: no sign, and no zero.
  constexpr bool is_signed() const { return mantissa_bits > 0; }
  constexpr uint64_t sign_bit() const { return uint64_t{1} << (exponent_bits + mantissa_bits); }
  // The bits of the largest finite number.
  constexpr uint64_t largest() const {
    const uint64_t reserved = specials == Specials::ieee           ? uint64_t{1} << mantissa_bits
                              : specials == Specials::nan_all_ones ? 1
                                                                   : 0;
    return sign_bit() - 1 - reserved;
  }
  // The bits for a number beyond that, and for NaN. A format with no NaN takes it as -0.
  constexpr uint64_t overflow() const { return largest() + (specials != Specials::none); }
  constexpr uint64_t nan() const {
    return largest() + 1 + (specials == Specials::ieee ? uint64_t{1} << (mantissa_bits - 1) : 0);
  }

  int exponent_bits = 0, mantissa_bits = 0, bias = 0;
  Specials specials = Specials::ieee;
};

// All that a dtype means. Its place in the enum means nothing, but files store it.
struct DTypeInfo {
  enum class Kind : uint8_t { boolean, signed_integer, unsigned_integer, floating, complex };

  DType dtype;
  Kind kind;
  // A bool takes a byte, which is 0 or 1. So does a type of 4 bits, whose upper half is ignored.
  int bits;
  std::string_view name, mlir, numpy, safetensors;  // Empty where a file format lacks it.
  std::array<DType, 2> wider;  // Its edges in the lattice of promotion, which is JAX's.
  FloatFormat format = {};
};

// clang-format off
inline constexpr auto kDTypes = [] {
  using Kind = DTypeInfo::Kind;
  using enum FloatFormat::Specials;
  return std::to_array<DTypeInfo>({
    {boolean, Kind::boolean,          8,   "bool", "i1",           "b1",  "BOOL", {i4, u4}},
    {i8,      Kind::signed_integer,   8,   "i8",   "i8",           "i1",  "I8",   {i16, i16}},
    {i16,     Kind::signed_integer,   16,  "i16",  "i16",          "i2",  "I16",  {i32, i32}},
    {i32,     Kind::signed_integer,   32,  "i32",  "i32",          "i4",  "I32",  {i64, i64}},
    {i64,     Kind::signed_integer,   64,  "i64",  "i64",          "i8",  "I64",  {f16, bf16}},
    {u8,      Kind::unsigned_integer, 8,   "u8",   "ui8",          "u1",  "U8",   {u16, i16}},
    {u16,     Kind::unsigned_integer, 16,  "u16",  "ui16",         "u2",  "U16",  {u32, i32}},
    {u32,     Kind::unsigned_integer, 32,  "u32",  "ui32",         "u4",  "U32",  {u64, i64}},
    {u64,     Kind::unsigned_integer, 64,  "u64",  "ui64",         "u8",  "U64",  {f16, bf16}},
    {f16,     Kind::floating,         16,  "f16",  "f16",          "f2",  "F16",  {f32, f32},   {5, 10, 15}},
    {bf16,    Kind::floating,         16,  "bf16", "bf16",         "V2",  "BF16", {f32, f32},   {8, 7, 127}},
    {f32,     Kind::floating,         32,  "f32",  "f32",          "f4",  "F32",  {f64, c64},   {8, 23, 127}},
    {f64,     Kind::floating,         64,  "f64",  "f64",          "f8",  "F64",  {c128, c128}, {11, 52, 1023}},
    {c64,     Kind::complex,          64,  "c64",  "complex<f32>", "c8",  "C64",  {c128, c128}},
    {c128,    Kind::complex,          128, "c128", "complex<f64>", "c16", "C128", {c128, c128}},
    {i4,      Kind::signed_integer,   4,   "i4",   "i4",           "",    "",     {i8, i8}},
    {u4,      Kind::unsigned_integer, 4,   "u4",   "ui4",          "",    "",     {u8, i8}},

    {f8e3m4,        Kind::floating, 8, "f8e3m4",        "f8E3M4",        "", "",            {f32, f32}, {3, 4, 3}},
    {f8e4m3,        Kind::floating, 8, "f8e4m3",        "f8E4M3",        "", "",            {f32, f32}, {4, 3, 7}},
    {f8e4m3fn,      Kind::floating, 8, "f8e4m3fn",      "f8E4M3FN",      "", "F8_E4M3",     {f32, f32}, {4, 3, 7, nan_all_ones}},
    {f8e4m3fnuz,    Kind::floating, 8, "f8e4m3fnuz",    "f8E4M3FNUZ",    "", "F8_E4M3FNUZ", {f32, f32}, {4, 3, 8, nan_negative_zero}},
    {f8e4m3b11fnuz, Kind::floating, 8, "f8e4m3b11fnuz", "f8E4M3B11FNUZ", "", "",            {f32, f32}, {4, 3, 11, nan_negative_zero}},
    {f8e5m2,        Kind::floating, 8, "f8e5m2",        "f8E5M2",        "", "F8_E5M2",     {f32, f32}, {5, 2, 15}},
    {f8e5m2fnuz,    Kind::floating, 8, "f8e5m2fnuz",    "f8E5M2FNUZ",    "", "F8_E5M2FNUZ", {f32, f32}, {5, 2, 16, nan_negative_zero}},
    {f8e8m0fnu,     Kind::floating, 8, "f8e8m0fnu",     "f8E8M0FNU",     "", "F8_E8M0",     {f32, f32}, {8, 0, 127, nan_all_ones}},
    {f4e2m1fn,      Kind::floating, 4, "f4e2m1fn",      "f4E2M1FN",      "", "",            {f32, f32}, {2, 1, 1, none}},
  });
}();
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
constexpr int64_t size_of(DType dtype) { return (describe_dtype(dtype).bits + 7) / 8; }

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

constexpr bool is_complex(DType dtype) {
  return describe_dtype(dtype).kind == DTypeInfo::Kind::complex;
}
constexpr bool is_inexact(DType dtype) { return is_float(dtype) || is_complex(dtype); }
// The 4-bit types and the 8-bit floats, which are computed in wider ones.
constexpr bool is_tiny(DType dtype) {
  return describe_dtype(dtype).bits < (is_float(dtype) ? 16 : 8);
}
// The dtype of a complex number's parts. Any other is its own.
constexpr DType real_dtype(DType dtype) { return dtype == c64 ? f32 : dtype == c128 ? f64 : dtype; }
// The complex dtype that holds a float's values.
constexpr DType complex_dtype(DType dtype) { return real_dtype(dtype) == f64 ? c128 : c64; }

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

// Between a number and the bits of a tiny dtype, or of a 16-bit float. An integer saturates.
uint16_t to_bits(DType dtype, double value);
float from_bits(DType dtype, uint16_t bits);

// An element of a tiny dtype, for storage alone.
template <DType kType>
struct Tiny {
  static constexpr DType kDType = kType;

  Tiny() = default;
  explicit Tiny(double value) : bits(to_bits(kType, value)) {}
  explicit operator float() const { return from_bits(kType, bits); }

  uint8_t bits;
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
  } else if constexpr (std::is_same_v<U, std::complex<float>>) {
    return c64;
  } else if constexpr (std::is_same_v<U, std::complex<double>>) {
    return c128;
  } else if constexpr (requires { U::kDType; }) {
    return U::kDType;
  } else {
    static_assert(std::is_same_v<U, double>, "this C++ type is not a tensor element type");
    return f64;
  }
}

}  // namespace weft
