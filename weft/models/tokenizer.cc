#include "weft/models/tokenizer.h"

#include "weft/models/internal/bpe.h"

namespace weft::models {

Tokenizer Tokenizer::from_json(std::string_view json) {
  Tokenizer tokenizer;
  tokenizer.bpe_ = reading_json("the tokenizer", [&] {
    return std::make_shared<const Bpe>(parse_json_object("the tokenizer", json));
  });
  return tokenizer;
}

std::vector<int32_t> Tokenizer::encode(std::string_view text) const {
  if (bpe_) return bpe_->encode(text);
  const auto* bytes = reinterpret_cast<const uint8_t*>(text.data());
  return {bytes, bytes + text.size()};
}

std::string Tokenizer::decode(std::span<const int32_t> tokens) const {
  std::string text;
  for (int32_t token : tokens) {
    if (token < 0 || token >= size()) fail("token ", token, " is not among the ", size(), " known");
    text += bpe_ ? bpe_->texts()[token] : std::string(1, static_cast<char>(token));
  }
  return text;
}

int64_t Tokenizer::size() const { return bpe_ ? bpe_->texts().size() : 256; }

std::optional<int32_t> Tokenizer::end_of_text() const {
  return bpe_ ? bpe_->end_of_text() : std::nullopt;
}

std::string Tokenizer::to_json() const { return bpe_ ? bpe_->json() : ""; }

}  // namespace weft::models
