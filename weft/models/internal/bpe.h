// Byte-level BPE, as a tokenizer.json describes it.

#pragma once

#include <array>

#include "absl/container/flat_hash_map.h"

#include "weft/models/internal/added_tokens.h"
#include "weft/models/internal/words.h"

namespace weft::models {

inline constexpr char kEndOfText[] = "<|endoftext|>";

// The files spell each byte as a visible character: itself in Latin-1, or else one from U+0100 on.
std::array<std::string, 256> byte_spellings();

// The tokens that a post-processor puts around a text.
struct Frame {
  std::vector<int32_t> before, after;
};

class Bpe {
 public:
  explicit Bpe(const Json& json);

  std::vector<int32_t> encode(std::string_view text) const;

  const std::string& json() const { return json_; }
  const std::vector<std::string>& texts() const { return texts_; }
  const Frame& frame() const { return frame_; }
  std::optional<int32_t> end_of_text() const { return end_of_text_; }

 private:
  struct Merge {
    int32_t rank;
    int32_t token;
  };

  void define(int64_t id, std::string bytes);
  void read_model(const Json& model);
  void read_added_tokens(const Json& json);
  void merge_word(std::string_view word, std::vector<int32_t>& tokens) const;

  std::string json_;
  Normalizer normalizer_;
  WordSplitter splitter_;
  // Tokens that are found before normalising take precedence over those that are found after it.
  AddedTokens raw_tokens_, normalized_tokens_;
  Frame frame_;
  std::optional<int32_t> end_of_text_;
  int64_t most_ids_;
  std::vector<std::string> texts_;
  std::array<std::optional<int32_t>, 256> byte_tokens_;
  absl::flat_hash_map<std::pair<int32_t, int32_t>, Merge> merges_;
  absl::flat_hash_map<std::string, int32_t> whole_words_;  // With "ignore_merges".
};

}  // namespace weft::models
