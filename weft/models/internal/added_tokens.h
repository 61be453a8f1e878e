// Tokens such as <|endoftext|>, which are cut out of a text before BPE sees the rest.

#pragma once

#include <array>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace weft::models {

// An entry of tokenizer.json's "added_tokens".
struct AddedToken {
  std::string content;
  int32_t id = 0;
  bool lstrip = false;       // Takes the white space before it too,
  bool rstrip = false;       // or that after it.
  bool single_word = false;  // Is plain text where it touches a word.
  bool special = false;
};

// An added token, or else a run of plain text that is not empty.
struct Segment {
  std::string_view text;
  std::optional<int32_t> token = {};
};

class AddedTokens {
 public:
  // With `split_special`, special tokens are plain text.
  explicit AddedTokens(bool split_special = false) : split_special_(split_special) {}

  void add(AddedToken token);

  // Splits the plain segments further, at the leftmost and then longest token each time.
  std::vector<Segment> split(const std::vector<Segment>& segments) const;

 private:
  const AddedToken* longest_at(std::string_view text) const;
  void split(std::string_view text, std::vector<Segment>& segments) const;

  bool split_special_;
  std::array<std::vector<AddedToken>, 256> by_first_byte_;
};

}  // namespace weft::models
