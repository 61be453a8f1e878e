// The config.json of Llama, Qwen2 and Qwen3.

#pragma once

#include "weft/models/internal/json.h"
#include "weft/models/llama.h"

namespace weft::models {

std::optional<LlamaFamily> llama_family_of(const Json& json);

LlamaConfig read_llama_config(const Json& json);
Json write_llama_config(const LlamaConfig& config);

}  // namespace weft::models
