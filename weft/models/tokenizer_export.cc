// Tokenizer::to_folder. The `tokenizers` library needs every key that weft has a default for.

#include "weft/models/internal/bpe.h"
#include "weft/models/tokenizer.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"

namespace weft::models {
namespace {

Json plain_bytes() {
  Json vocabulary;
  for (int byte = 0; const std::string& spelling : byte_spellings()) vocabulary[spelling] = byte++;
  return {{"model", {{"vocab", vocabulary}, {"merges", Json::array()}}},
          {"pre_tokenizer", {{"type", "ByteLevel"}}}};
}

void add_missing(Json& json, Json defaults) {
  defaults.update(json);
  json = std::move(defaults);
}

Json post_processor_of(const Bpe& bpe) {
  Json processor = {{"type", "TemplateProcessing"}, {"special_tokens", Json::object()}};
  const auto add_tokens = [&](const char* form, const std::vector<int32_t>& ids) {
    for (const int32_t id : ids) {
      const std::string& text = bpe.texts()[id];
      processor[form].push_back({{"SpecialToken", {{"id", text}, {"type_id", 0}}}});
      processor["special_tokens"][text] = {{"id", text}, {"ids", {id}}, {"tokens", {text}}};
    }
  };
  for (const auto& [form, text] : {std::pair("single", "A"), {"pair", "A"}, {"pair", "B"}}) {
    add_tokens(form, bpe.frame().before);
    processor[form].push_back({{"Sequence", {{"id", text}, {"type_id", 0}}}});
    add_tokens(form, bpe.frame().after);
  }
  return processor;
}

}  // namespace

void Tokenizer::to_folder(const std::string& folder) const {
  Json json = bpe_ ? Json::parse(bpe_->json()) : plain_bytes();
  Json settings = json.value("tokenizer_config", Json::object());
  settings["tokenizer_class"] = "PreTrainedTokenizerFast";
  settings["clean_up_tokenization_spaces"] = false;
  settings["split_special_tokens"] = flag(json, "split_special_tokens");
  if (const std::optional<int32_t> end = end_of_text()) settings["eos_token"] = bpe_->texts()[*end];
  for (const char* key : {"tokenizer_config", "eos_token", "split_special_tokens"}) json.erase(key);

  const Json byte_level = {
      {"type", "ByteLevel"}, {"add_prefix_space", false}, {"trim_offsets", true}};
  add_missing(json, {{"version", "1.0"}, {"added_tokens", Json::array()}});
  if (json["pre_tokenizer"]["type"] == "ByteLevel") add_missing(json["pre_tokenizer"], byte_level);
  for (Json& token : json["added_tokens"]) {
    for (const char* key : {"single_word", "lstrip", "rstrip", "normalized", "special"})
      token[key] = flag(token, key);
  }
  json["model"]["type"] = "BPE";
  json["decoder"] = byte_level;
  json["post_processor"] = bpe_ ? post_processor_of(*bpe_) : Json();
  throw_if_error(write_file(folder + "/tokenizer.json", json.dump()));
  throw_if_error(write_file(folder + "/tokenizer_config.json", settings.dump(2)));
}

}  // namespace weft::models
