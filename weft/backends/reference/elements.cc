#include "weft/backends/reference/elements.h"

#include <algorithm>
#include <cmath>
#include <cstring>
#include <limits>

namespace weft::reference {
namespace {

// Borrowed memory need not be aligned.
template <typename T>
T load(const std::byte* data, int64_t position) {
  T value;
  std::memcpy(&value, data + position * sizeof(T), sizeof(T));
  return value;
}

template <typename T>
void store(std::byte* data, int64_t position, T value) {
  std::memcpy(data + position * sizeof(T), &value, sizeof(T));
}

template <typename T>
T from_real(double value) {
  if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
    using Limits = std::numeric_limits<T>;
    if (std::isnan(value)) return 0;
    if (value <= static_cast<double>(Limits::min())) return Limits::min();
    if (value >= static_cast<double>(Limits::max())) return Limits::max();
  } else if constexpr (std::is_same_v<T, BFloat16>) {
    // It has the range of f32, and so the same denormals to flush.
    if (std::abs(value) < std::numeric_limits<float>::min()) value *= 0;
  }
  return T(value);
}

struct Accessors {
  uint64_t (*load_bits)(const std::byte*, int64_t);
  void (*store_bits)(std::byte*, int64_t, uint64_t);
  double (*load_real)(const std::byte*, int64_t);
  void (*store_real)(std::byte*, int64_t, double);
};

template <typename T, typename Bits = T>
constexpr Accessors accessors_for() {
  using Real = std::conditional_t<std::is_class_v<T>, float, double>;
  return {[](const std::byte* data, int64_t i) -> uint64_t { return load<Bits>(data, i); },
          [](std::byte* data, int64_t i, uint64_t bits) { store<Bits>(data, i, bits); },
          [](const std::byte* data, int64_t i) -> double { return Real(load<T>(data, i)); },
          [](std::byte* data, int64_t i, double value) { store(data, i, from_real<T>(value)); }};
}

template <DType kType>
constexpr Accessors tiny_accessors() {
  Accessors result = accessors_for<Tiny<kType>, uint8_t>();
  if constexpr (describe_dtype(kType).bits == 4) {
    result.load_bits = [](const std::byte* data, int64_t i) -> uint64_t {
      const int bits = load<uint8_t>(data, i) & 15;
      return kType == i4 && bits >= 8 ? bits - 16 : bits;
    };
    result.store_bits = [](std::byte* data, int64_t i, uint64_t bits) {
      store<uint8_t>(data, i, bits & 15);
    };
  }
  return result;
}

// Of the real part.
template <typename T>
constexpr Accessors complex_accessors() {
  return {nullptr, nullptr,
          [](const std::byte* data, int64_t i) -> double { return load<T>(data, 2 * i); },
          [](std::byte* data, int64_t i, double value) { store(data, i, std::complex<T>(value)); }};
}

// In the order of DType.
constexpr Accessors kAccessors[] = {accessors_for<bool>(),
                                    accessors_for<int8_t>(),
                                    accessors_for<int16_t>(),
                                    accessors_for<int32_t>(),
                                    accessors_for<int64_t>(),
                                    accessors_for<uint8_t>(),
                                    accessors_for<uint16_t>(),
                                    accessors_for<uint32_t>(),
                                    accessors_for<uint64_t>(),
                                    accessors_for<Float16, uint16_t>(),
                                    accessors_for<BFloat16, uint16_t>(),
                                    accessors_for<float, uint32_t>(),
                                    accessors_for<double, uint64_t>(),
                                    complex_accessors<float>(),
                                    complex_accessors<double>(),
                                    tiny_accessors<i4>(),
                                    tiny_accessors<u4>(),
                                    tiny_accessors<f8e3m4>(),
                                    tiny_accessors<f8e4m3>(),
                                    tiny_accessors<f8e4m3fn>(),
                                    tiny_accessors<f8e4m3fnuz>(),
                                    tiny_accessors<f8e4m3b11fnuz>(),
                                    tiny_accessors<f8e5m2>(),
                                    tiny_accessors<f8e5m2fnuz>(),
                                    tiny_accessors<f8e8m0fnu>(),
                                    tiny_accessors<f4e2m1fn>()};
static_assert(std::size(kAccessors) == std::size(kDTypes));

const Accessors& accessors(const Array& array) {
  return kAccessors[static_cast<int>(array.dtype())];
}

}  // namespace

uint64_t load_bits(const Array& array, int64_t position) {
  return accessors(array).load_bits(array.data(), position);
}

void store_bits(const Array& array, int64_t position, uint64_t bits) {
  accessors(array).store_bits(array.data(), position, bits);
}

void copy_element(const Array& to, int64_t to_position, const Array& from, int64_t from_position) {
  if (!is_complex(from.dtype())) return store_bits(to, to_position, load_bits(from, from_position));
  const int64_t size = size_of(from.dtype());
  std::memmove(to.data() + to_position * size, from.data() + from_position * size, size);
}

double load_real(const Array& array, int64_t position) {
  return accessors(array).load_real(array.data(), position);
}

void store_real(const Array& array, int64_t position, double value) {
  accessors(array).store_real(array.data(), position, value);
}

std::complex<double> load_complex(const Array& array, int64_t position) {
  if (array.dtype() == c64) return load<std::complex<float>>(array.data(), position);
  return array.dtype() == c128 ? load<std::complex<double>>(array.data(), position)
                               : load_real(array, position);
}

void store_complex(const Array& array, int64_t position, std::complex<double> value) {
  if (array.dtype() == c64) return store(array.data(), position, std::complex<float>(value));
  if (array.dtype() == c128) return store(array.data(), position, value);
  store_real(array, position, array.dtype() == boolean ? std::abs(value) : value.real());
}

void convert_element(const Array& to, const Array& from, int64_t position) {
  if (to.dtype() == from.dtype() || (!is_inexact(from.dtype()) && !is_inexact(to.dtype()))) {
    copy_element(to, position, from, position);
  } else if (is_complex(from.dtype())) {
    store_complex(to, position, load_complex(from, position));
  } else if (is_integer(from.dtype()) &&
             real_dtype(to.dtype()) == f32) {  // By way of a double rounds twice.
    const uint64_t bits = load_bits(from, position);
    store_real(to, position, is_signed_integer(from.dtype()) ? float(int64_t(bits)) : float(bits));
  } else {
    store_real(to, position, load_real(from, position));
  }
}

int64_t load_index(const Array& array, int64_t position) {
  const uint64_t bits = load_bits(array, position);
  return is_signed_integer(array.dtype()) ? bits : std::min<uint64_t>(bits, INT64_MAX);
}

int64_t total_order_key(const Array& array, int64_t position) {
  const int64_t bits = is_tiny(array.dtype())
                           ? std::bit_cast<int64_t>(load_real(array, position))
                           : load_bits(array, position) << (64 - 8 * size_of(array.dtype()));
  return bits < 0 ? bits ^ INT64_MAX : bits;
}

Layout Layout::row_major(IndexRef shape) {
  Layout layout{0, Index(shape.size(), 1)};
  for (size_t dim = shape.size(); dim > 1; --dim) {
    layout.strides[dim - 2] = layout.strides[dim - 1] * shape[dim - 1];
  }
  return layout;
}

int64_t Layout::position(IndexRef index) const {
  int64_t position = offset;
  for (size_t dim = 0; dim < index.size(); ++dim) position += index[dim] * strides[dim];
  return position;
}

Layout Layout::along(IndexRef dimensions) const {
  Layout layout{offset};
  for (int64_t dim : dimensions) layout.strides.push_back(strides[dim]);
  return layout;
}

void for_each_index(IndexRef shape, llvm::function_ref<void(IndexRef, int64_t)> visit) {
  if (llvm::is_contained(shape, 0)) return;
  Index index(shape.size(), 0);
  for (int64_t ordinal = 0;; ++ordinal) {
    visit(index, ordinal);
    int64_t dim = std::ssize(shape) - 1;
    for (; dim >= 0 && ++index[dim] == shape[dim]; --dim) index[dim] = 0;
    if (dim < 0) return;
  }
}

void copy_elements(IndexRef shape, const Array& to, const Layout& to_layout, const Array& from,
                   const Layout& from_layout) {
  if (shape.empty()) return copy_element(to, to_layout.offset, from, from_layout.offset);
  if (shape.back() == 0) return;
  for_each_index(shape.drop_back(), [&](IndexRef row, int64_t) {
    const int64_t to_start = to_layout.position(row), from_start = from_layout.position(row);
    for (int64_t i = 0; i < shape.back(); ++i) {
      copy_element(to, to_start + i * to_layout.strides.back(), from,
                   from_start + i * from_layout.strides.back());
    }
  });
}

}  // namespace weft::reference
