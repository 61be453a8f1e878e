#include "weft/models/internal/added_tokens.h"

#include "weft/models/internal/pattern.h"

namespace weft::models {
namespace {

// Unicode's \w, as the `tokenizers` library has it.
#define WEFT_WORD_CHARACTER R"([\p{Alphabetic}\p{M}\p{Nd}\p{Pc}\p{Join_Control}])"

bool touches_word(std::string_view text, size_t begin, size_t end) {
  static const Pattern& before = *new Pattern("(?<=" WEFT_WORD_CHARACTER ")");
  static const Pattern& after = *new Pattern(WEFT_WORD_CHARACTER);
  return before.match(text, begin) || after.match(text, end);
}

size_t skip_space_backwards(std::string_view text, size_t at, size_t limit) {
  static const Pattern& after_space = *new Pattern(R"((?<=\p{White_Space}))");
  const auto is_continuation = [](char byte) { return (byte & 0xc0) == 0x80; };
  while (at > limit && after_space.match(text, at)) {
    --at;
    while (is_continuation(text[at])) --at;
  }
  return at;
}

size_t skip_space(std::string_view text, size_t at) {
  static const Pattern& space = *new Pattern(R"(\p{White_Space}+)");
  return space.match(text, at).value_or(at);
}

}  // namespace

void AddedTokens::add(AddedToken token) {
  if (token.content.empty()) return;
  const uint8_t first = token.content[0];
  by_first_byte_[first].push_back(std::move(token));
}

std::vector<Segment> AddedTokens::split(const std::vector<Segment>& segments) const {
  std::vector<Segment> result;
  for (const Segment& segment : segments) {
    if (segment.token) {
      result.push_back(segment);
    } else {
      split(segment.text, result);
    }
  }
  return result;
}

const AddedToken* AddedTokens::longest_at(std::string_view text) const {
  const AddedToken* longest = nullptr;
  for (const AddedToken& token : by_first_byte_[static_cast<uint8_t>(text[0])]) {
    if (longest != nullptr && longest->content.size() > token.content.size()) continue;
    if (text.starts_with(token.content)) longest = &token;
  }
  return longest;
}

void AddedTokens::split(std::string_view text, std::vector<Segment>& segments) const {
  size_t taken = 0;
  for (size_t at = 0; at < text.size();) {
    const AddedToken* token = longest_at(text.substr(at));
    if (token == nullptr) {
      ++at;
      continue;
    }
    size_t begin = at;
    at += token->content.size();
    if (token->special && split_special_) continue;
    if (token->single_word && touches_word(text, begin, at)) continue;
    if (token->lstrip) begin = skip_space_backwards(text, begin, taken);
    if (taken < begin) segments.push_back({.text = text.substr(taken, begin - taken)});
    segments.push_back({.token = token->id});
    taken = token->rstrip ? skip_space(text, at) : at;
  }
  if (taken < text.size()) segments.push_back({.text = text.substr(taken)});
}

}  // namespace weft::models
