#include "weft/models/internal/pattern.h"

#include "weft/models/internal/support.h"

namespace weft::models {

Pattern::Pattern(const char* expression) : code_(nullptr, pcre2_code_free) {
  int error = 0;
  size_t offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(expression), PCRE2_ZERO_TERMINATED,
                            PCRE2_UTF | PCRE2_ANCHORED, &error, &offset, nullptr));
  if (code_ == nullptr) fail("the tokenizer needs PCRE2 10.40 or later, with Unicode");
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // Where this fails, the interpreter runs.
}

std::optional<size_t> Pattern::match(std::string_view text, size_t at) const {
  return match(text, at, PCRE2_NO_UTF_CHECK);
}

void Pattern::check_utf8(std::string_view text) {
  static const Pattern& empty = *new Pattern("");
  if (!text.empty()) empty.match(text, 0, /*options=*/0);
}

std::optional<size_t> Pattern::match(std::string_view text, size_t at, uint32_t options) const {
  thread_local const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> found(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const int result = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                 text.size(), at, options, found.get(), nullptr);
  if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (result < 0) {
    PCRE2_UCHAR cause[128];
    pcre2_get_error_message(result, cause, sizeof cause);
    fail("cannot tokenize the text: ", reinterpret_cast<const char*>(cause));
  }
  return pcre2_get_ovector_pointer(found.get())[1];
}

}  // namespace weft::models
