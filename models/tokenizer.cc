#include "weft/models/tokenizer.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <array>
#include <filesystem>
#include <queue>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"
#include <pcre2.h>

#include "weft/models/internal/json.h"
#include "weft/runtime/file.h"
#include "weft/runtime/status.h"

namespace weft::models {
namespace {

constexpr char kEndOfText[] = "<|endoftext|>";

// GPT-2's rule for words, which no token crosses. PCRE2's own \s also takes U+180E for a space.
constexpr char kWordPattern[] =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\p{White_Space}\p{L}\p{N}]+)"
    R"(|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+)";

const pcre2_code* word_pattern() {
  static const pcre2_code* const pattern = [] {
    int error = 0;
    size_t offset = 0;
    pcre2_code* code = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(kWordPattern),
                                     PCRE2_ZERO_TERMINATED, PCRE2_UTF, &error, &offset, nullptr);
    if (code == nullptr) fail("the tokenizer needs PCRE2 10.40 or later, with Unicode");
    pcre2_jit_compile(code, PCRE2_JIT_COMPLETE);  // Where this fails, the interpreter runs.
    return code;
  }();
  return pattern;
}

template <typename F>
void for_each_word(std::string_view text, F visit) {
  const std::unique_ptr<pcre2_match_data, decltype(&pcre2_match_data_free)> match(
      pcre2_match_data_create(1, nullptr), pcre2_match_data_free);
  for (size_t at = 0; at < text.size();) {
    // The first call checks the encoding of the whole text.
    const int result =
        pcre2_match(word_pattern(), reinterpret_cast<PCRE2_SPTR>(text.data()), text.size(), at,
                    at == 0 ? 0 : PCRE2_NO_UTF_CHECK, match.get(), nullptr);
    if (result < 0) {
      PCRE2_UCHAR cause[128];
      pcre2_get_error_message(result, cause, sizeof cause);
      fail("cannot tokenize the text: ", reinterpret_cast<const char*>(cause));
    }
    const size_t end = pcre2_get_ovector_pointer(match.get())[1];
    visit(text.substr(at, end - at));
    at = end;
  }
}

// The files spell each byte as a visible character: itself in Latin-1, or else one from U+0100 on.
std::array<std::string, 256> byte_spellings() {
  std::array<std::string, 256> spellings;
  for (int byte = 0, spare = 256; byte < 256; ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7f) || (byte > 0xa0 && byte != 0xad);
    const int code = visible ? byte : spare++;
    if (code >= 0x80) spellings[byte] += static_cast<char>(0xc0 | code >> 6);
    spellings[byte] += static_cast<char>(code < 0x80 ? code : 0x80 | (code & 0x3f));
  }
  return spellings;
}

std::string unspell(const std::string& token) {
  static const auto& bytes = *[] {
    auto* table = new absl::flat_hash_map<std::string, char>;
    for (int byte = 0; const std::string& spelling : byte_spellings()) (*table)[spelling] = byte++;
    return table;
  }();
  std::string result;
  for (size_t at = 0, length = 0; at < token.size(); at += length) {
    length = token[at] & 0x80 ? 2 : 1;
    const auto byte = bytes.find(token.substr(at, length));
    if (byte == bytes.end()) return token;  // Added tokens are stored as they read.
    result += byte->second;
  }
  return result;
}

void check_is_gpt2_style(const Json& json) {
  const Json splitter = json.value("pre_tokenizer", Json());
  if (json.at("model").value("type", "BPE") != "BPE" || !splitter.is_object() ||
      splitter.value("type", "") != "ByteLevel" || splitter.value("add_prefix_space", false) ||
      !splitter.value("use_regex", true) || !json.value("normalizer", Json()).is_null()) {
    fail("the tokenizer is not GPT-2's kind: byte-level BPE, with no normalizer or prefix space");
  }
}

}  // namespace

class Tokenizer::Bpe {
 public:
  explicit Bpe(const Json& json) : json_(json.dump()) {
    check_is_gpt2_style(json);
    const Json& vocabulary = json.at("model").at("vocab");
    const Json added = json.value("added_tokens", Json::array());
    absl::flat_hash_map<std::string, int32_t> ids;
    const auto define = [&](int64_t id, std::string bytes) {
      if (id < 0 || id >= vocabulary.size() + added.size())
        fail("token id ", id, " is out of range");
      if (id >= texts_.size()) texts_.resize(id + 1);
      texts_[id] = std::move(bytes);
    };
    for (const auto& [token, id] : vocabulary.items()) {
      define(id, unspell(token));
      ids[token] = id;
    }
    for (const Json& token : added) {
      const std::string content = token.at("content");
      define(token.at("id"), content);
      if (!content.empty()) specials_[content] = token.at("id");
    }

    const auto id_of = [&](const std::string& token) {
      if (!ids.contains(token)) fail("the tokenizer's vocabulary lacks '", token, "'");
      return ids[token];
    };
    std::ranges::transform(byte_spellings(), byte_tokens_.begin(), id_of);
    for (int32_t rank = 0; const Json& merge : json.at("model").at("merges")) {
      using Pair = std::pair<std::string, std::string>;
      const auto [left, right] = merge.is_string()
                                     ? Pair(absl::StrSplit(merge.get<std::string>(), ' '))
                                     : merge.get<Pair>();
      merges_.try_emplace({id_of(left), id_of(right)}, Merge{rank++, id_of(left + right)});
    }
  }

  std::vector<int32_t> encode(std::string_view text) const {
    std::vector<int32_t> tokens;
    // Where the tokens of each word first appeared: most words come again.
    absl::flat_hash_map<std::string_view, std::pair<size_t, size_t>> seen;
    const auto add_word = [&](std::string_view word) {
      const auto [entry, is_new] = seen.try_emplace(word, tokens.size(), 0);
      auto& [begin, end] = entry->second;
      for (size_t i = begin; i < end; ++i) tokens.push_back(tokens[i]);
      if (!is_new) return;
      merge_word(word, tokens);
      end = tokens.size();
    };
    size_t start = 0;
    for (size_t at = 0; at < text.size();) {
      const auto* special = special_at(text.substr(at));
      if (special == nullptr) {
        ++at;
        continue;
      }
      for_each_word(text.substr(start, at - start), add_word);
      tokens.push_back(special->second);
      start = at += special->first.size();
    }
    for_each_word(text.substr(start), add_word);
    return tokens;
  }

  const std::string& json() const { return json_; }
  const std::vector<std::string>& texts() const { return texts_; }
  const auto& specials() const { return specials_; }

 private:
  struct Merge {
    int32_t rank;
    int32_t token;
  };

  const std::pair<const std::string, int32_t>* special_at(std::string_view text) const {
    for (const auto& special : specials_) {
      if (text.starts_with(special.first)) return &special;
    }
    return nullptr;
  }

  // Merges the best-ranked pair of neighbours until none is left. With a queue and a linked list,
  // a word of n bytes costs n log n.
  void merge_word(std::string_view word, std::vector<int32_t>& tokens) const {
    constexpr int32_t kGone = -1;
    struct Piece {
      int32_t token;
      int64_t previous, next;
    };
    const int64_t size = word.size();
    std::vector<Piece> pieces;
    for (int64_t i = 0; i < size; ++i) {
      pieces.push_back({byte_tokens_[static_cast<uint8_t>(word[i])], i - 1, i + 1});
    }
    const auto merge_at = [&](int64_t i) -> const Merge* {
      if (i < 0 || pieces[i].next == size) return nullptr;
      const auto merge = merges_.find(std::pair(pieces[i].token, pieces[pieces[i].next].token));
      return merge == merges_.end() ? nullptr : &merge->second;
    };
    using Candidate = std::pair<int32_t, int64_t>;  // The rank, and the left piece.
    std::priority_queue<Candidate, std::vector<Candidate>, std::greater<>> queue;
    const auto offer = [&](int64_t i) {
      if (const Merge* merge = merge_at(i)) queue.emplace(merge->rank, i);
    };
    for (int64_t i = 0; i < size; ++i) offer(i);
    while (!queue.empty()) {
      const auto [rank, i] = queue.top();
      queue.pop();
      const Merge* merge = merge_at(i);
      if (merge == nullptr || merge->rank != rank) continue;  // A neighbour has changed since.
      Piece& right = pieces[pieces[i].next];
      pieces[i].token = merge->token;
      pieces[i].next = right.next;
      if (right.next < size) pieces[right.next].previous = i;
      right.token = kGone;
      offer(pieces[i].previous);
      offer(i);
    }
    for (int64_t i = 0; i < size; i = pieces[i].next) tokens.push_back(pieces[i].token);
  }

  std::string json_;
  std::vector<std::string> texts_;
  std::array<int32_t, 256> byte_tokens_;
  absl::flat_hash_map<std::pair<int32_t, int32_t>, Merge> merges_;
  std::map<std::string, int32_t, std::greater<>> specials_;  // A token comes before its prefixes.
};

Tokenizer Tokenizer::from_json(std::string_view json) {
  Tokenizer tokenizer;
  tokenizer.bpe_ = reading_json("the tokenizer", [&] {
    return std::make_shared<const Bpe>(parse_json_object("the tokenizer", json));
  });
  return tokenizer;
}

std::optional<Tokenizer> Tokenizer::from_folder(const std::string& folder) {
  std::error_code ignored;
  if (const std::string path = folder + "/tokenizer.json"; std::filesystem::exists(path, ignored)) {
    const std::string text = value_or_throw(read_text(path));
    return blaming(path, [&] { return from_json(text); });
  }
  const std::string path = folder + "/vocab.json";
  if (!std::filesystem::exists(path, ignored)) return std::nullopt;
  const Json vocabulary = parse_json_object(path, value_or_throw(read_text(path)));
  std::vector<std::string> merges =
      absl::StrSplit(value_or_throw(read_text(folder + "/merges.txt")), '\n', absl::SkipEmpty());
  if (!merges.empty() && merges[0].starts_with("#version")) merges.erase(merges.begin());
  Json json = {{"pre_tokenizer", {{"type", "ByteLevel"}}},
               {"model", {{"vocab", vocabulary}, {"merges", merges}}}};
  if (vocabulary.contains(kEndOfText)) {
    json["added_tokens"].push_back({{"id", vocabulary[kEndOfText]}, {"content", kEndOfText}});
  }
  return blaming(folder, [&] { return from_json(json.dump()); });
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
  if (!bpe_ || !bpe_->specials().contains(kEndOfText)) return std::nullopt;
  return bpe_->specials().at(kEndOfText);
}

std::string Tokenizer::to_json() const { return bpe_ ? bpe_->json() : ""; }

}  // namespace weft::models
