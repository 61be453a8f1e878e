// Finds models on disk: by path, or by name in the Hugging Face cache.

#pragma once

#include <optional>
#include <string>

namespace weft::models {

inline constexpr char kCheckpointName[] = "checkpoint.safetensors";

// The folder of the cache's main revision of "owner/name", or of the only owner's "name".
std::optional<std::string> find_in_hub_cache(const std::string& name);

// A checkpoint file or a Hugging Face folder, for any name that load_text_model takes.
std::string find_model(const std::string& name);

std::string download_command(const std::string& name);

}  // namespace weft::models
