// Tokenizer::from_folder: folds the files in which transformers keeps a tokenizer into one
// tokenizer.json, which a checkpoint can then carry.

#include <filesystem>
#include <map>

#include "absl/strings/numbers.h"
#include "absl/strings/str_split.h"

#include "weft/models/internal/bpe.h"
#include "weft/models/tokenizer.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"

namespace weft::models {
namespace {

// In the order in which transformers gives ids to those that have none.
constexpr const char* kRoles[] = {"bos_token", "eos_token", "unk_token", "sep_token",
                                  "pad_token", "cls_token", "mask_token"};
constexpr const char* kTokenLists[] = {"additional_special_tokens", "extra_special_tokens"};

// These do not change the ids of a text, and are only handed on.
constexpr const char* kKeptSettings[] = {"chat_template", "model_max_length", "padding_side"};

constexpr char kQwenWords[] =
    R"((?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|\p{N}| ?[^\s\p{L}\p{N}]+[\r\n]*)"
    R"(|\s*[\r\n]+|\s+(?!\S)|\s+)";

// Null if there is no such file.
Json read_json(const std::string& path) {
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) return {};
  return parse_json_object(path, value_or_throw(read_text(path)));
}

Json from_vocabulary(const Json& vocabulary, const std::string& merges_path) {
  std::vector<std::string> merges =
      absl::StrSplit(value_or_throw(read_text(merges_path)), '\n', absl::SkipEmpty());
  if (!merges.empty() && merges[0].starts_with("#version")) merges.erase(merges.begin());
  return {{"pre_tokenizer", {{"type", "ByteLevel"}}},
          {"model", {{"vocab", vocabulary}, {"merges", merges}}}};
}

// tokenizer_config.json, with what older folders keep in other files.
Json read_settings(const std::string& folder) {
  Json settings = read_json(folder + "/tokenizer_config.json");
  if (settings.is_null()) settings = Json::object();
  if (!settings.contains("added_tokens_decoder")) {
    const Json roles = read_json(folder + "/special_tokens_map.json");
    if (!roles.is_null()) settings.update(roles);
  }
  if (member(settings, "tokenizer_class").is_null()) {
    settings["tokenizer_class"] = member(read_json(folder + "/config.json"), "tokenizer_class");
  }
  if (const std::string path = folder + "/chat_template.jinja"; std::filesystem::exists(path))
    settings["chat_template"] = value_or_throw(read_text(path));
  return settings;
}

bool names_class(const Json& settings, const std::string& name) {
  const Json& given = member(settings, "tokenizer_class");
  return given == name || given == name + "Fast";
}

// GPT-2's class and Qwen's have defaults of their own. The generic one runs tokenizer.json as it
// is.
bool has_class_defaults(const Json& settings) {
  const Json& name = member(settings, "tokenizer_class");
  if (names_class(settings, "PreTrainedTokenizer") || name == "TokenizersBackend") return false;
  if (name.is_null() || names_class(settings, "GPT2Tokenizer") ||
      names_class(settings, "Qwen2Tokenizer"))
    return true;
  refuse_setting("tokenizer_class", name);
}

// Those two also bring their own way to cut words, whatever tokenizer.json says.
void apply_class(const Json& settings, Json& tokenizer) {
  Json& splitter = tokenizer["pre_tokenizer"];
  Json bytes = {{"type", "ByteLevel"},
                {"add_prefix_space", flag(settings, "add_prefix_space")},
                {"trim_offsets", true}};
  if (names_class(settings, "Qwen2Tokenizer")) {
    bytes["use_regex"] = false;
    const Json words = {{"type", "Split"},
                        {"pattern", {{"Regex", kQwenWords}}},
                        {"behavior", "Isolated"},
                        {"invert", false}};
    splitter = {{"type", "Sequence"}, {"pretokenizers", Json::array({words, bytes})}};
    tokenizer["normalizer"] = {{"type", "NFC"}};
  } else if (names_class(settings, "GPT2Tokenizer")) {
    if (member(splitter, "type") != "ByteLevel") splitter = bytes;
    tokenizer["pre_tokenizer"]["use_regex"] = true;
    tokenizer.erase("normalizer");
  } else {
    return;
  }
  tokenizer["model"]["ignore_merges"] = false;
}

// A token is given as its text, or as an object with flags.
std::string content_of(const Json& token) {
  return (token.is_object() ? token.at("content") : token).get<std::string>();
}

std::vector<Json> special_tokens(const Json& settings) {
  std::vector<Json> tokens;
  for (const char* role : kRoles) tokens.push_back(member(settings, role));
  for (const auto& [key, value] : settings.items()) {
    if (key.ends_with("_token") && !value.is_boolean()) tokens.push_back(value);
  }
  for (const char* list : kTokenLists) {
    for (const Json& token : member(settings, list)) tokens.push_back(token);
  }
  std::erase(tokens, Json());
  return tokens;
}

// The added tokens by the ids that the files state. Later files overrule earlier ones.
std::map<int64_t, Json> listed_tokens(const std::string& folder, const Json& tokenizer,
                                      const Json& settings) {
  std::map<int64_t, Json> tokens;
  if (!settings.contains("added_tokens_decoder")) {
    const std::vector<Json> specials = special_tokens(settings);
    const Json ids = read_json(folder + "/added_tokens.json");
    for (const auto& entry : ids.items()) {
      const bool special = std::ranges::count(specials, entry.key(), content_of) != 0;
      tokens[entry.value().get<int64_t>()] = {{"content", entry.key()}, {"special", special}};
    }
  }
  for (const Json& token : member(tokenizer, "added_tokens")) {
    tokens[token.at("id").get<int64_t>()] = token;
  }
  for (const auto& [key, token] : member(settings, "added_tokens_decoder").items()) {
    int64_t id = 0;
    if (!absl::SimpleAtoi(key, &id)) fail("\"added_tokens_decoder\" has the id '", key, "'");
    tokens[id] = token;
  }
  return tokens;
}

// Completes the tokenizer's "added_tokens", and returns their ids.
std::map<std::string, int64_t> add_tokens(const std::string& folder, const Json& settings,
                                          Json& tokenizer) {
  const Json& vocabulary = tokenizer.at("model").at("vocab");
  Json added = Json::array();
  std::map<std::string, int64_t> ids;
  int64_t next_id = vocabulary.size();
  const auto add = [&](Json token) {
    const std::string content = content_of(token);
    ids[content] = vocabulary.contains(content) ? vocabulary[content].get<int64_t>() : next_id++;
    token["id"] = ids[content];
    added.push_back(std::move(token));
    return ids[content];
  };
  for (const auto& [stated, token] : listed_tokens(folder, tokenizer, settings)) {
    // transformers would renumber it, and the model may have been trained with either id.
    if (const int64_t id = add(token); id != stated) {
      fail("the added token '", content_of(token), "' has the id ", stated,
           ", but its place in the vocabulary is ", id);
    }
  }
  const std::vector<Json> specials = special_tokens(settings);
  for (const Json& given : specials) {
    if (ids.contains(content_of(given))) continue;
    Json token = given.is_object() ? given : Json{{"content", given}};
    token["special"] = true;
    add(std::move(token));
  }
  for (Json& token : added) {
    if (!token.contains("normalized")) token["normalized"] = !flag(token, "special");
    for (const char* role : kRoles) {
      const Json& named = member(settings, role);
      if (!named.is_null() && content_of(named) == content_of(token)) token["special"] = true;
    }
  }
  tokenizer["added_tokens"] = std::move(added);
  return ids;
}

// Versions of transformers differ in which file they follow where the two disagree.
void settle_prefix_space(const Json& settings, Json& tokenizer) {
  Json& steps = tokenizer["pre_tokenizer"];
  Json& splitter = member(steps, "pretokenizers").empty() ? steps : steps["pretokenizers"].back();
  const bool in_file = flag(splitter, "add_prefix_space");
  const bool wanted = flag(settings, "add_prefix_space");
  if (in_file == wanted) return;
  if (has_class_defaults(settings) && settings.contains("add_prefix_space")) {
    splitter["add_prefix_space"] = wanted;
  } else if (has_class_defaults(settings) || wanted) {
    fail(
        "tokenizer.json and tokenizer_config.json disagree about \"add_prefix_space\": give it "
        "the same value in both");
  }
}

// The post-processor that "add_bos_token" and "add_eos_token" ask for.
Json template_of(const Json& settings, const std::map<std::string, int64_t>& ids) {
  Json processor = {{"type", "TemplateProcessing"}};
  const auto add_if_wanted = [&](const std::string& role) {
    if (!flag(settings, "add_" + role) || member(settings, role).is_null()) return;
    processor["single"].push_back({{"SpecialToken", {{"id", role}}}});
    processor["special_tokens"][role]["ids"].push_back(ids.at(content_of(settings[role])));
  };
  add_if_wanted("bos_token");
  processor["single"].push_back({{"Sequence", {{"id", "A"}}}});
  add_if_wanted("eos_token");
  return processor;
}

Json settings_to_keep(const Json& settings) {
  Json kept = Json::object();
  for (const char* key : kKeptSettings) kept[key] = member(settings, key);
  for (const char* role : kRoles) {
    if (!member(settings, role).is_null()) kept[role] = content_of(settings[role]);
  }
  return without_nulls(kept);
}

std::shared_ptr<const Bpe> apply_settings(const std::string& folder, Json tokenizer,
                                          bool has_tokenizer_file) {
  Json settings = read_settings(folder);
  for (const char* key : {"auto_map", "fast_tokenizer_files"}) require_setting(settings, key, {});
  require_setting(settings, "do_lower_case", false);
  require_setting(settings,
                  "clean_up_tokenization_spaces_for_bpe_even_though_it_will_corrupt_output", false);
  if (has_class_defaults(settings) && tokenizer.at("model").at("vocab").contains(kEndOfText)) {
    for (const char* role : {"bos_token", "eos_token", "unk_token"}) {
      if (!settings.contains(role)) settings[role] = kEndOfText;
    }
  }
  const std::map<std::string, int64_t> ids = add_tokens(folder, settings, tokenizer);
  apply_class(settings, tokenizer);
  settle_prefix_space(settings, tokenizer);
  tokenizer["tokenizer_config"] = settings_to_keep(settings);
  if (const Json& eos = member(settings, "eos_token"); !eos.is_null()) {
    tokenizer["eos_token"] = content_of(eos);
  }
  if (flag(settings, "split_special_tokens")) tokenizer["split_special_tokens"] = true;
  if (!has_tokenizer_file) tokenizer["post_processor"] = template_of(settings, ids);

  auto result = std::make_shared<const Bpe>(tokenizer);
  // Beside a tokenizer.json, only some versions of transformers obey these two keys.
  const std::vector<int32_t> frame = result->encode("");
  for (const std::string role : {"bos_token", "eos_token"}) {
    if (!flag(settings, "add_" + role) || member(settings, role).is_null()) continue;
    if (std::ranges::count(frame, ids.at(content_of(settings[role]))) != 0) continue;
    fail("\"add_", role, "\" is true, but tokenizer.json's \"post_processor\" adds no such token");
  }
  return result;
}

}  // namespace

std::optional<Tokenizer> Tokenizer::from_folder(const std::string& folder) {
  Json tokenizer = read_json(folder + "/tokenizer.json");
  const bool has_tokenizer_file = !tokenizer.is_null();
  if (!has_tokenizer_file) {
    const Json vocabulary = read_json(folder + "/vocab.json");
    if (vocabulary.is_null()) return std::nullopt;
    tokenizer = from_vocabulary(vocabulary, folder + "/merges.txt");
  }
  Tokenizer result;
  result.bpe_ = blaming(folder, [&] {
    return reading_json("the tokenizer", [&] {
      return apply_settings(folder, std::move(tokenizer), has_tokenizer_file);
    });
  });
  return result;
}

}  // namespace weft::models
