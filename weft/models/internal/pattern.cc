#include "weft/models/internal/pattern.h"

#include "weft/models/internal/support.h"

namespace weft::models {
namespace {

std::string message_of(int error) {
  PCRE2_UCHAR text[128];
  pcre2_get_error_message(error, text, sizeof text);
  return reinterpret_cast<const char*>(text);
}

}  // namespace

Pattern::Pattern(const std::string& expression, Start start) : code_(nullptr, pcre2_code_free) {
  constexpr uint32_t kOptions = PCRE2_UTF | PCRE2_UCP | PCRE2_MULTILINE | PCRE2_NEVER_BACKSLASH_C;
  int error = 0;
  size_t offset = 0;
  code_.reset(pcre2_compile(reinterpret_cast<PCRE2_SPTR>(expression.data()), expression.size(),
                            kOptions | (start == Start::here ? PCRE2_ANCHORED : 0), &error, &offset,
                            nullptr));
  if (code_ == nullptr)
    fail("cannot use the tokenizer's pattern ", expression, ": ", message_of(error));
  pcre2_jit_compile(code_.get(), PCRE2_JIT_COMPLETE);  // Where this fails, the interpreter runs.
}

std::optional<std::string_view> Pattern::find(std::string_view text, size_t at) const {
  return find(text, at, PCRE2_NO_UTF_CHECK);
}

std::optional<size_t> Pattern::match(std::string_view text, size_t at) const {
  const std::optional<std::string_view> found = find(text, at);
  return found ? std::optional<size_t>(found->end() - text.begin()) : std::nullopt;
}

void Pattern::check_utf8(std::string_view text) {
  static const Pattern& empty = *new Pattern("");
  if (!text.empty()) empty.find(text, 0, /*options=*/0);
}

std::optional<std::string_view> Pattern::find(std::string_view text, size_t at,
                                              uint32_t options) const {
  thread_local const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> found(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  const int result = pcre2_match(code_.get(), reinterpret_cast<PCRE2_SPTR>(text.data()),
                                 text.size(), at, options, found.get(), nullptr);
  if (result == PCRE2_ERROR_NOMATCH) return std::nullopt;
  if (result < 0) fail("cannot tokenize the text: ", message_of(result));
  const size_t* ends = pcre2_get_ovector_pointer(found.get());
  return text.substr(ends[0], ends[1] - ends[0]);
}

}  // namespace weft::models
