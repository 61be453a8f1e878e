#include "weft/models/internal/words.h"

#include <map>

#include "absl/strings/str_replace.h"
#include <utf8proc.h>

namespace weft::models {
namespace {

constexpr char kGpt2Words[] =
    R"('(?:[stmd]|re|ve|ll)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+)";

// The files' patterns are Oniguruma's. PCRE2's own \s also takes U+180E for a space.
Pattern pattern_of(const std::string& expression) {
  return Pattern(absl::StrReplaceAll(expression, {{R"(\\)", R"(\\)"},
                                                  {R"(\s)", R"(\p{White_Space})"},
                                                  {R"(\S)", R"(\P{White_Space})"}}),
                 Pattern::Start::anywhere);
}

}  // namespace

void Normalizer::read(const Json& json) {
  static const std::map<Json, int> forms = {{"NFC", UTF8PROC_COMPOSE},
                                            {"NFD", UTF8PROC_DECOMPOSE},
                                            {"NFKC", UTF8PROC_COMPOSE | UTF8PROC_COMPAT},
                                            {"NFKD", UTF8PROC_DECOMPOSE | UTF8PROC_COMPAT}};
  const Json& type = member(json, "type");
  if (type == "Sequence") {
    for (const Json& step : json.at("normalizers")) read(step);
  } else if (forms.contains(type)) {
    forms_.push_back(forms.at(type) | UTF8PROC_STABLE);
  } else if (!json.is_null()) {
    refuse_setting("normalizer", json);
  }
}

std::string Normalizer::apply(std::string_view text) const {
  std::string result(text);
  for (const int form : forms_) {
    utf8proc_uint8_t* bytes = nullptr;
    const utf8proc_ssize_t size =
        utf8proc_map(reinterpret_cast<const utf8proc_uint8_t*>(result.data()), std::ssize(result),
                     &bytes, static_cast<utf8proc_option_t>(form));
    if (size < 0) fail("cannot tokenize the text: ", utf8proc_errmsg(size));
    result.assign(bytes, bytes + size);
    std::free(bytes);
  }
  return result;
}

WordSplitter::WordSplitter(const Json& json) {
  read(json);
  if (!is_byte_level_) refuse_setting("pre_tokenizer", json);
}

void WordSplitter::read(const Json& json) {
  const Json& type = member(json, "type");
  // A later step would see the bytes as they are spelt.
  if (is_byte_level_) refuse_setting("pre_tokenizer", json);
  if (type == "Sequence") {
    for (const Json& step : json.at("pretokenizers")) read(step);
  } else if (type == "ByteLevel") {
    is_byte_level_ = true;
    steps_.push_back({.adds_prefix_space = flag(json, "add_prefix_space")});
    if (flag(json, "use_regex", true)) steps_.back().pattern = pattern_of(kGpt2Words);
  } else if (type == "Digits") {
    steps_.push_back({pattern_of(flag(json, "individual_digits") ? R"(\p{N})" : R"(\p{N}+)")});
  } else if (type == "Split" && member(json, "pattern").contains("Regex")) {
    const bool keeps_gaps = json.at("behavior") != "Removed" || !flag(json, "invert");
    if (keeps_gaps) require_setting(json, "behavior", "Isolated");
    steps_.push_back({pattern_of(json["pattern"]["Regex"]), keeps_gaps});
  } else {
    refuse_setting("pre_tokenizer", json);
  }
}

void WordSplitter::split(size_t step, std::string_view text, Visit visit) const {
  if (text.empty()) return;
  if (step == steps_.size()) return visit(text);
  const auto& [pattern, keeps_gaps, adds_prefix_space] = steps_[step];
  if (adds_prefix_space && !text.starts_with(' '))
    return split(step, " " + std::string(text), visit);
  size_t taken = 0;
  for (size_t at = 0; pattern && at < text.size();) {
    const std::optional<std::string_view> match = pattern->find(text, at);
    if (!match) break;
    const size_t begin = match->begin() - text.begin();
    if (keeps_gaps) split(step + 1, text.substr(taken, begin - taken), visit);
    split(step + 1, *match, visit);
    at = taken = begin + match->size();
    if (!match->empty()) continue;
    ++at;
    while (at < text.size() && (text[at] & 0xc0) == 0x80) ++at;  // To the next character.
  }
  if (keeps_gaps) split(step + 1, text.substr(taken), visit);
}

}  // namespace weft::models
