// Regular expressions over UTF-8, by PCRE2.

#pragma once

#define PCRE2_CODE_UNIT_WIDTH 8
#include <memory>
#include <optional>
#include <string_view>

#include <pcre2.h>

namespace weft::models {

// Any number of threads may use one.
class Pattern {
 public:
  enum class Start : bool { here, anywhere };
  explicit Pattern(const std::string& expression, Start start = Start::here);

  // The first match from `at` on. The text must have passed check_utf8.
  std::optional<std::string_view> find(std::string_view text, size_t at) const;
  // Where it ends.
  std::optional<size_t> match(std::string_view text, size_t at) const;

  static void check_utf8(std::string_view text);

 private:
  std::optional<std::string_view> find(std::string_view text, size_t at, uint32_t options) const;

  std::unique_ptr<pcre2_code, decltype(&pcre2_code_free)> code_;
};

}  // namespace weft::models
