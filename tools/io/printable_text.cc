#include "tools/io/printable_text.h"

#include <bit>
#include <cstdint>
#include <utility>

namespace weft {
namespace {

constexpr char kReplacement[] = "\uFFFD";

// The second byte's range rules out overlong forms, surrogates and what lies past U+10FFFF.
bool continues(std::string_view start, uint8_t byte) {
  const uint8_t lead = start.size() == 1 ? start[0] : 0;
  const uint8_t low = lead == 0xe0 || lead == 0xc2 ? 0xa0 : lead == 0xf0 ? 0x90 : 0x80;
  const uint8_t high = lead == 0xed ? 0x9f : lead == 0xf4 ? 0x8f : 0xbf;
  return byte >= low && byte <= high;
}

}  // namespace

std::string PrintableText::add(std::string_view bytes) {
  std::string text;
  for (const uint8_t byte : bytes) {
    if (!pending_.empty() && continues(pending_, byte)) {
      pending_ += static_cast<char>(byte);
      if (pending_.size() == std::countl_one<uint8_t>(pending_[0]))
        text += std::exchange(pending_, "");
      continue;
    }
    text += finish();
    if (byte >= 0xc2 && byte <= 0xf4) {
      pending_ = static_cast<char>(byte);
    } else if ((byte >= ' ' && byte < 0x7f) || byte == '\n' || byte == '\t' || byte == '\r') {
      text += static_cast<char>(byte);
    } else {
      text += kReplacement;
    }
  }
  return text;
}

std::string PrintableText::finish() {
  return std::exchange(pending_, "").empty() ? "" : kReplacement;
}

}  // namespace weft
