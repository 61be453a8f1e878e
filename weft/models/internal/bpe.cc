#include "weft/models/internal/bpe.h"

#include <queue>

#include "absl/strings/str_split.h"

namespace weft::models {
namespace {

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

// transformers turns the file's "truncation" and "padding" off unless its caller asks for them.
const Json& checked(const Json& json) {
  const Json& model = json.at("model");
  require_setting(model, "type", "BPE");
  require_setting(model, "dropout", 0);
  require_setting(model, "continuing_subword_prefix", "");
  require_setting(model, "end_of_word_suffix", "");
  const Json& decoder = member(json, "decoder");
  if (!decoder.is_null() && member(decoder, "type") != "ByteLevel") {
    refuse_setting("decoder", decoder);
  }
  return json;
}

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

Bpe::Bpe(const Json& json)
    : json_(checked(json).dump()),
      normalizer_(member(json, "normalizer")),
      splitter_(member(json, "pre_tokenizer")),
      raw_tokens_(flag(json, "split_special_tokens")),
      normalized_tokens_(flag(json, "split_special_tokens")),
      most_ids_(json.at("model").at("vocab").size() + member(json, "added_tokens").size()) {
  read_model(json.at("model"));
  read_added_tokens(json);
  read_post_processor(member(json, "post_processor"), frame_);
  for (int32_t id : encode("")) {
    if (id < 0 || id >= texts_.size()) fail("the \"post_processor\" adds the unknown token ", id);
  }
}

void Bpe::define(int64_t id, std::string bytes) {
  if (id < 0 || id >= most_ids_) fail("token id ", id, " is out of range");
  if (id >= texts_.size()) texts_.resize(id + 1);
  texts_[id] = std::move(bytes);
}

void Bpe::read_model(const Json& model) {
  absl::flat_hash_map<std::string, int32_t> ids;
  const bool ignores_merges = flag(model, "ignore_merges");
  for (const auto& [token, id] : model.at("vocab").items()) {
    define(id, unspell(token));
    ids[token] = id;
    if (ignores_merges) whole_words_[texts_[id.get<int32_t>()]] = id;
  }
  for (int byte = 0; const std::string& spelling : byte_spellings()) {
    if (ids.contains(spelling)) {
      byte_tokens_[byte] = ids[spelling];
    } else {  // Only then would these two act.
      require_setting(model, "unk_token", {});
      require_setting(model, "byte_fallback", false);
    }
    ++byte;
  }
  const auto id_of = [&](const std::string& token) {
    const auto found = ids.find(token);
    if (found == ids.end()) fail("the tokenizer's vocabulary lacks '", token, "'");
    return found->second;
  };
  for (int32_t rank = 0; const Json& merge : model.at("merges")) {
    using Pair = std::pair<std::string, std::string>;
    const auto [left, right] =
        merge.is_string() ? Pair(absl::StrSplit(merge.get<std::string>(), ' ')) : merge.get<Pair>();
    merges_[{id_of(left), id_of(right)}] = {.rank = rank++, .token = id_of(left + right)};
  }
}

void Bpe::read_added_tokens(const Json& json) {
  const std::string eos = json.value("eos_token", kEndOfText);
  for (const Json& entry : member(json, "added_tokens")) {
    define(entry.at("id"), entry.at("content"));
    AddedToken token{.content = entry.at("content"),
                     .id = entry.at("id"),
                     .lstrip = flag(entry, "lstrip"),
                     .rstrip = flag(entry, "rstrip"),
                     .single_word = flag(entry, "single_word"),
                     .special = flag(entry, "special")};
    if (token.content == eos) end_of_text_ = token.id;
    const bool is_normalized = flag(entry, "normalized");
    if (is_normalized) token.content = normalizer_.apply(token.content);
    (is_normalized ? normalized_tokens_ : raw_tokens_).add(std::move(token));
  }
}

std::vector<int32_t> Bpe::encode(std::string_view text) const {
  Pattern::check_utf8(text);
  std::vector<int32_t> tokens = frame_.before;
  // Where the tokens of each word first appeared: most words come again.
  absl::flat_hash_map<std::string, std::pair<size_t, size_t>> seen;
  const auto add_word = [&](std::string_view word) {
    const auto [entry, is_new] = seen.try_emplace(std::string(word), tokens.size(), 0);
    auto& [begin, end] = entry->second;
    for (size_t i = begin; i < end; ++i) tokens.push_back(tokens[i]);
    if (!is_new) return;
    merge_word(word, tokens);
    end = tokens.size();
  };
  for (Segment raw : raw_tokens_.split({{.text = text}})) {
    const std::string normal = normalizer_.apply(raw.text);
    raw.text = normal;
    for (const Segment& segment : normalized_tokens_.split({raw})) {
      if (segment.token) tokens.push_back(*segment.token);
      splitter_.split(segment.text, add_word);
    }
  }
  tokens.insert(tokens.end(), frame_.after.begin(), frame_.after.end());
  return tokens;
}

// Merges the best-ranked pair of neighbours until none is left. With a queue and a linked list,
// a word of n bytes costs n log n.
void Bpe::merge_word(std::string_view word, std::vector<int32_t>& tokens) const {
  constexpr int32_t kGone = -1;
  struct Piece {
    int32_t token;
    int64_t previous, next;
  };
  if (const auto whole = whole_words_.find(absl::string_view(word.data(), word.size()));
      whole != whole_words_.end())
    return tokens.push_back(whole->second);
  std::vector<Piece> pieces;
  for (const uint8_t byte : word) {
    // As in transformers, a byte that has no token is left out.
    if (const std::optional<int32_t> token = byte_tokens_[byte])
      pieces.push_back({*token, std::ssize(pieces) - 1, std::ssize(pieces) + 1});
  }
  const int64_t size = pieces.size();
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

}  // namespace weft::models
