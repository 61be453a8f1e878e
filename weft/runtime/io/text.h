// Putting text into reports.

#pragma once

#include <string>

namespace weft {

// So that it stays text within an element, or within an attribute's quotes.
std::string escape_html(const std::string& text);

// In lines of 100 columns. The first begins with `first_indent`, and the others with as much space.
std::string wrap(const std::string& text, const std::string& first_indent);

// "1.2 s", "40.1 ms", "3 µs".
std::string format_milliseconds(double milliseconds);

}  // namespace weft
