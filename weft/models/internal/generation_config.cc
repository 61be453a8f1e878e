#include "weft/models/internal/generation_config.h"

namespace weft::models {
namespace {

// Keys that change the choice of tokens and that weft does not implement, each with the value at
// which it does nothing. Those of the second table act only on sampling.
constexpr char kDecodingKeys[] = R"({
  "bad_words_ids": [], "begin_suppress_tokens": [], "constraints": [], "dola_layers": null,
  "encoder_no_repeat_ngram_size": 0, "encoder_repetition_penalty": 1,
  "exponential_decay_length_penalty": null, "force_words_ids": [], "forced_bos_token_id": null,
  "forced_decoder_ids": [], "forced_eos_token_id": null, "guidance_scale": 1, "max_time": null,
  "min_length": 0, "min_new_tokens": 0, "no_repeat_ngram_size": 0, "num_beams": 1,
  "num_return_sequences": 1, "penalty_alpha": 0, "sequence_bias": [],
  "stop_strings": [], "suppress_tokens": [], "token_healing": false, "watermarking_config": null})";
constexpr char kSamplingKeys[] = R"({
  "epsilon_cutoff": 0, "eta_cutoff": 0, "top_h": null, "typical_p": 1})";

// Older versions of transformers wrote their default into every config.
constexpr int kDefaultMaxLength = 20;

// As JSON spells them.
std::vector<std::string> settings_in_effect(const Json& json, const char* table) {
  std::vector<std::string> settings;
  const Json neutral_values = Json::parse(table);
  for (const auto& [key, neutral] : neutral_values.items()) {
    const Json& value = member(json, key);
    if (!value.is_null() && value != neutral) settings.push_back(spell_setting(key, value));
  }
  return settings;
}

int32_t whole_number(const std::string& key, const Json& value) {
  if (!value.is_number_integer() || value < 0 || value > INT32_MAX) {
    fail("\"", key, "\" must be a whole number from 0 to 2^31, not ", value.dump());
  }
  return value;
}

std::optional<int32_t> whole_number_in(const Json& json, const std::string& key) {
  if (member(json, key).is_null()) return std::nullopt;
  return whole_number(key, json[key]);
}

std::optional<double> number_in(const Json& json, const std::string& key, double most = INFINITY) {
  const Json& value = member(json, key);
  if (value.is_null()) return std::nullopt;
  if (!value.is_number() || value < 0 || value > most) refuse_setting(key, value);
  return value.get<double>();
}

}  // namespace

GenerationConfig read_generation_config(const Json& json) {
  GenerationConfig config{.bos_token = whole_number_in(json, "bos_token_id"),
                          .top_k = whole_number_in(json, "top_k"),
                          .max_new_tokens = whole_number_in(json, "max_new_tokens"),
                          .max_length = whole_number_in(json, "max_length"),
                          .top_p = number_in(json, "top_p", 1),
                          .min_p = number_in(json, "min_p", 1),
                          .repetition_penalty = number_in(json, "repetition_penalty"),
                          .unimplemented = settings_in_effect(json, kDecodingKeys),
                          .unimplemented_sampling = settings_in_effect(json, kSamplingKeys)};
  if (config.max_length == kDefaultMaxLength) config.max_length.reset();
  if (json.contains("eos_token_id")) {
    config.eos_tokens.emplace();
    // A number iterates as a list of itself, and null as an empty one.
    for (const Json& id : json["eos_token_id"]) {
      config.eos_tokens->push_back(whole_number("eos_token_id", id));
    }
  }
  config.temperature = flag(json, "do_sample", true) ? number_in(json, "temperature") : 0;
  return config;
}

Json write_generation_config(const GenerationConfig& config) {
  Json json = Json::object();
  const auto write = [&](const char* key, const auto& value) {
    if (value) json[key] = *value;
  };
  write("bos_token_id", config.bos_token);
  write("eos_token_id", config.eos_tokens);
  write("temperature", config.temperature);
  write("top_k", config.top_k);
  write("top_p", config.top_p);
  write("min_p", config.min_p);
  write("repetition_penalty", config.repetition_penalty);
  write("max_new_tokens", config.max_new_tokens);
  write("max_length", config.max_length);
  return json;
}

}  // namespace weft::models
