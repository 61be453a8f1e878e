#pragma once

#include <string>
#include <string_view>

namespace weft {

// Turns bytes that arrive in pieces into UTF-8 that is safe to print. What is not UTF-8, and any
// control character that could command a terminal, becomes U+FFFD.
class PrintableText {
 public:
  // Holds back a character that is not complete yet.
  std::string add(std::string_view bytes);
  std::string finish();

  static std::string of(std::string_view bytes) {
    PrintableText text;
    const std::string start = text.add(bytes);
    return start + text.finish();
  }

 private:
  std::string pending_;
};

}  // namespace weft
