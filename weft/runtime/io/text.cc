#include "weft/runtime/io/text.h"

#include <utility>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"
#include "absl/strings/str_split.h"

namespace weft {

std::string escape_html(const std::string& text) {
  return absl::StrReplaceAll(
      text, {{"&", "&amp;"}, {"<", "&lt;"}, {">", "&gt;"}, {"\"", "&quot;"}, {"'", "&#39;"}});
}

std::string wrap(const std::string& text, const std::string& first_indent) {
  constexpr size_t kWidth = 100;
  std::string lines, line = first_indent;
  for (const absl::string_view word : absl::StrSplit(text, ' ')) {
    if (line.size() > first_indent.size() && line.size() + 1 + word.size() > kWidth) {
      lines += std::exchange(line, std::string(first_indent.size(), ' ')) + "\n";
    }
    absl::StrAppend(&line, line.size() > first_indent.size() ? " " : "", word);
  }
  return lines + line + "\n";
}

std::string format_milliseconds(double milliseconds) {
  constexpr double kRoundsUp = 999.5;
  double amount = milliseconds * 1e6;
  for (const char* unit : {"ns", "µs", "ms"}) {
    if (amount < kRoundsUp) return absl::StrFormat("%.3g %s", amount, unit);
    amount /= 1e3;
  }
  return absl::StrFormat("%.1f s", amount);
}

}  // namespace weft
