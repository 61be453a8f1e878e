#ifndef WEFT_MODELS_INTERNAL_JSON_H_
#define WEFT_MODELS_INTERNAL_JSON_H_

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

}  // namespace weft

#endif  // WEFT_MODELS_INTERNAL_JSON_H_
