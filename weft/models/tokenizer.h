// Text to tokens and back: byte-level BPE, or plain bytes.

#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

namespace weft::models {

class Bpe;

// Copies share their tables, and any number of threads may use one.
class Tokenizer {
 public:
  // Each byte is its own token.
  Tokenizer() = default;
  // From the text of a Hugging Face tokenizer.json, which may also hold tokenizer_config.json's
  // "eos_token" and "split_special_tokens". A setting that weft does not implement is an error.
  static Tokenizer from_json(std::string_view json);
  // From a folder that holds tokenizer.json, or vocab.json and merges.txt. Nothing if it has none.
  // It obeys tokenizer_config.json, special_tokens_map.json and added_tokens.json.
  static std::optional<Tokenizer> from_folder(const std::string& folder);

  // BPE needs valid UTF-8. A special token such as <|endoftext|> is recognised in the text. The
  // result includes any tokens that the tokenizer's post-processor puts around a text.
  std::vector<int32_t> encode(std::string_view text) const;
  // The tokens' bytes, which may begin or end in the middle of a character.
  std::string decode(std::span<const int32_t> tokens) const;

  int64_t size() const;
  bool is_bytes() const { return bpe_ == nullptr; }
  // Its "eos_token", by default <|endoftext|>.
  std::optional<int32_t> end_of_text() const;
  // What from_json reads. Empty for bytes.
  std::string to_json() const;
  // Writes tokenizer.json and tokenizer_config.json, as transformers reads them.
  void to_folder(const std::string& folder) const;

 private:
  std::shared_ptr<const Bpe> bpe_;
};

}  // namespace weft::models
