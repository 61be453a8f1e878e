#include "weft/models/tokenizer.h"

#include <array>
#include <deque>
#include <queue>

#include "absl/container/flat_hash_map.h"
#include "absl/strings/str_split.h"

#include "weft/models/internal/added_tokens.h"
#include "weft/models/internal/json.h"
#include "weft/models/internal/pattern.h"

namespace weft::models {
namespace {

constexpr char kEndOfText[] = "<|endoftext|>";

// GPT-2's rule for words, which no token crosses. PCRE2's own \s also takes U+180E for a space.
constexpr char kWordPattern[] =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\p{White_Space}\p{L}\p{N}]+)"
    R"(|\p{White_Space}+(?!\P{White_Space})|\p{White_Space}+)";

template <typename F>
void for_each_word(std::string_view text, F visit) {
  static const Pattern& word = *new Pattern(kWordPattern);
  for (size_t at = 0; at < text.size();) {
    const size_t end = word.match(text, at).value();  // Every character begins some word.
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

// transformers turns the file's "truncation" and "padding" off unless its caller asks for them. The
// options for unknown tokens never act, since every byte has a token.
void check_is_gpt2_style(const Json& json) {
  const Json& model = json.at("model");
  require_setting(model, "type", "BPE");
  require_setting(model, "dropout", 0);
  require_setting(model, "continuing_subword_prefix", "");
  require_setting(model, "end_of_word_suffix", "");
  require_setting(model, "ignore_merges", false);
  require_setting(json, "normalizer", {{"type", "Sequence"}, {"normalizers", Json::array()}});
  const Json& splitter = member(json, "pre_tokenizer");
  if (member(splitter, "type") != "ByteLevel") refuse_setting("pre_tokenizer", splitter);
  require_setting(splitter, "use_regex", true);
  const Json& decoder = member(json, "decoder");
  if (!decoder.is_null() && member(decoder, "type") != "ByteLevel") {
    refuse_setting("decoder", decoder);
  }
}

// The tokens that a post-processor puts around a text.
struct Frame {
  std::vector<int32_t> before, after;
};

void read_post_processor(const Json& processor, Frame& frame) {
  const Json& type = member(processor, "type");
  if (processor.is_null() || type == "ByteLevel") return;  // That one only moves offsets.
  if (type == "Sequence") {
    for (const Json& step : processor.at("processors")) read_post_processor(step, frame);
    return;
  }
  if (type != "TemplateProcessing" || !frame.before.empty() || !frame.after.empty()) {
    refuse_setting("post_processor", processor);
  }
  int texts = 0;
  for (const Json& piece : processor.at("single")) {
    if (piece.contains("Sequence")) {
      ++texts;
      continue;
    }
    const std::string name = piece.at("SpecialToken").at("id");
    for (const Json& id : processor.at("special_tokens").at(name).at("ids")) {
      (texts == 0 ? frame.before : frame.after).push_back(id);
    }
  }
  if (texts != 1) refuse_setting("post_processor", processor);
}

}  // namespace

class Tokenizer::Bpe {
 public:
  explicit Bpe(const Json& json)
      : json_(json.dump()),
        add_prefix_space_(flag(member(json, "pre_tokenizer"), "add_prefix_space")),
        raw_tokens_(flag(json, "split_special_tokens")),
        normalized_tokens_(flag(json, "split_special_tokens")) {
    check_is_gpt2_style(json);
    const Json& vocabulary = json.at("model").at("vocab");
    const Json& added = member(json, "added_tokens");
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
    const std::string eos = json.value("eos_token", kEndOfText);
    for (const Json& entry : added) {
      define(entry.at("id"), entry.at("content"));
      AddedToken token{.content = entry.at("content"),
                       .id = entry.at("id"),
                       .lstrip = flag(entry, "lstrip"),
                       .rstrip = flag(entry, "rstrip"),
                       .single_word = flag(entry, "single_word"),
                       .special = flag(entry, "special")};
      if (token.content == eos) end_of_text_ = token.id;
      (flag(entry, "normalized") ? normalized_tokens_ : raw_tokens_).add(std::move(token));
    }
    read_post_processor(member(json, "post_processor"), frame_);
    for (int32_t id : encode("")) {
      if (id < 0 || id >= texts_.size()) fail("the \"post_processor\" adds the unknown token ", id);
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
      merges_[{id_of(left), id_of(right)}] = {.rank = rank++, .token = id_of(left + right)};
    }
  }

  std::vector<int32_t> encode(std::string_view text) const {
    Pattern::check_utf8(text);
    std::vector<int32_t> tokens = frame_.before;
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
    std::deque<std::string> prefixed;  // `seen` points into these.
    for (const Segment& segment : normalized_tokens_.split(raw_tokens_.split({{.text = text}}))) {
      if (segment.token) {
        tokens.push_back(*segment.token);
      } else if (add_prefix_space_ && !segment.text.starts_with(' ')) {
        for_each_word(prefixed.emplace_back(" ").append(segment.text), add_word);
      } else {
        for_each_word(segment.text, add_word);
      }
    }
    tokens.insert(tokens.end(), frame_.after.begin(), frame_.after.end());
    return tokens;
  }

  const std::string& json() const { return json_; }
  const std::vector<std::string>& texts() const { return texts_; }
  std::optional<int32_t> end_of_text() const { return end_of_text_; }

 private:
  struct Merge {
    int32_t rank;
    int32_t token;
  };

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
  bool add_prefix_space_;
  // Tokens that are found before normalising take precedence over those that are found after it.
  AddedTokens raw_tokens_, normalized_tokens_;
  Frame frame_;
  std::optional<int32_t> end_of_text_;
  std::vector<std::string> texts_;
  std::array<int32_t, 256> byte_tokens_;
  absl::flat_hash_map<std::pair<int32_t, int32_t>, Merge> merges_;
};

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
