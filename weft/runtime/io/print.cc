#include "weft/runtime/io/print.h"

#include <charconv>
#include <cmath>
#include <cstdio>

#include "weft/runtime/base/element_type.h"

namespace weft {
namespace {

template <typename T>
void append_number(T value, std::string& text) {
  char digits[32];
  using Printed = std::conditional_t<std::is_arithmetic_v<T>, T, float>;
  text.append(digits, std::to_chars(digits, std::end(digits), static_cast<Printed>(value)).ptr);
}

void append_element(const Array& array, int64_t index, std::string& text) {
  with_element_type(array.dtype(), [&]<typename T>(T) {
    const T value = array.elements<T>()[index];
    if constexpr (std::is_same_v<T, bool>) {
      text += value ? "true" : "false";
    } else if constexpr (ComplexElement<T>) {
      append_number(value.real(), text);
      if (!std::signbit(value.imag())) text += '+';
      append_number(value.imag(), text);
      text += 'j';
    } else {
      append_number(value, text);
    }
  });
}

// `block` numbers the sub-arrays that start at `axis`.
void append_block(const Array& array, size_t axis, int64_t block, size_t indent,
                  std::string& text) {
  constexpr int64_t kMaxInFull = 200, kEdge = 3;
  const Shape& shape = array.shape();
  if (axis == shape.size()) return append_element(array, block, text);
  const bool elide = array.type().element_count() > kMaxInFull && shape[axis] > 2 * kEdge;
  const std::string separator =
      axis + 1 == shape.size() ? ", " : ",\n" + std::string(indent + axis + 1, ' ');
  text += '[';
  for (int64_t i = 0; i < shape[axis]; ++i) {
    if (i > 0) text += separator;
    if (elide && i == kEdge) {
      text += "..." + separator;
      i = shape[axis] - kEdge;
    }
    append_block(array, axis + 1, block * shape[axis] + i, indent, text);
  }
  text += ']';
}

}  // namespace

std::string format_elements(const Array& array, size_t indent) {
  if (array.type().element_count() == 0) return "[]";
  std::string text;
  append_block(array, 0, 0, indent, text);
  return text;
}

std::string format_line(std::string_view format, std::span<const Array> arrays) {
  std::string line;
  for (const Array& array : arrays) {
    const size_t place = format.find("{}");
    if (place == format.npos) break;
    line += format.substr(0, place);
    line += format_elements(array, line.size() - (line.rfind('\n') + 1));
    format.remove_prefix(place + 2);
  }
  return line.append(format);
}

void print_line(std::string_view format, std::span<const Array> arrays) {
  const std::string line = format_line(format, arrays) + "\n";
  std::fwrite(line.data(), 1, line.size(), stderr);  // At once, so that threads do not mix lines.
}

}  // namespace weft
