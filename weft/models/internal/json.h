#pragma once

#include <string_view>

#include "nlohmann/json.hpp"

#include "weft/models/internal/support.h"

namespace weft {

using Json = nlohmann::json;

// Runs `read`, and turns the JSON library's exceptions into weft's.
template <typename F>
auto reading_json(const std::string& what, F read) {
  try {
    return read();
  } catch (const Json::exception& error) {
    const std::string message = error.what();  // "[json.exception.<id>] <cause>"
    fail(what, " is not valid: ", message.substr(message.find("] ") + 2));
  }
}

inline Json parse_json_object(const std::string& what, std::string_view text) {
  // Copying, comparing and printing a value all recurse.
  constexpr int kMaxDepth = 64;
  Json json = reading_json(what, [&] { return Json::parse(text); });
  const auto check_depth = [&](const auto& self, const Json& value, int depth) -> void {
    if (depth > kMaxDepth) fail(what, " nests deeper than ", kMaxDepth);
    if (!value.is_structured()) return;
    for (const Json& child : value) self(self, child, depth + 1);
  };
  check_depth(check_depth, json, 0);
  if (!json.is_object()) fail(what, " is not a JSON object");
  return json;
}

// Settings, as Hugging Face's files hold them: a key that is null counts as missing.

// Null if `json` is no object or lacks the key.
inline const Json& member(const Json& json, std::string_view key) {
  static const Json null;
  const auto found = json.find(key);
  return found == json.end() ? null : *found;
}

inline Json without_nulls(const Json& json) {
  if (!json.is_object()) return json;
  Json result = Json::object();
  for (const auto& [key, value] : json.items()) {
    if (!value.is_null()) result[key] = value;
  }
  return result;
}

inline std::string spell_setting(const std::string& key, const Json& value) {
  constexpr size_t kMaxLength = 120;
  std::string text = value.dump(-1, ' ', /*ensure_ascii=*/true);
  if (text.size() > kMaxLength) text = text.substr(0, kMaxLength) + "...";
  return absl::StrCat("\"", key, "\": ", text);
}

[[noreturn]] inline void refuse_setting(const std::string& key, const Json& value) {
  fail("weft does not implement ", spell_setting(key, value));
}

// Refuses any value but the one that weft implements.
inline void require_setting(const Json& json, const std::string& key, const Json& implemented) {
  const Json& value = member(json, key);
  if (!value.is_null() && value != implemented) refuse_setting(key, value);
}

inline bool flag(const Json& json, const std::string& key, bool otherwise = false) {
  const Json& value = member(json, key);
  if (value.is_null()) return otherwise;
  if (!value.is_boolean()) fail("\"", key, "\" must be true or false, not ", value.dump());
  return value;
}

// Hugging Face leaves out what has its default value.
inline void read_size(const Json& json, const char* key, int64_t& size) {
  constexpr int64_t kMaxSize = 1 << 24;
  if (!json.contains(key) || json[key].is_null()) return;
  if (!json[key].is_number_integer() || json[key] < 1 || json[key] > kMaxSize) {
    fail("the config's \"", key, "\" must be a whole number from 1 to ", kMaxSize, ", not ",
         json[key].dump());
  }
  size = json[key];
}

}  // namespace weft
