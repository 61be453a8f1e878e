// Arrays as text for people.

#pragma once

#include <span>
#include <string>
#include <string_view>

#include "weft/runtime/base/array.h"

namespace weft {

// Nested lists, with the middle of a large array's long axes left out. Each float has the digits
// that tell it from its neighbours. Lines after the first are indented by `indent`.
std::string format_elements(const Array& array, size_t indent = 0);

// `format`, with each {} replaced by an array.
std::string format_line(std::string_view format, std::span<const Array> arrays);

// What weft.print does: writes such a line to standard error.
void print_line(std::string_view format, std::span<const Array> arrays);

}  // namespace weft
