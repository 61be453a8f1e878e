// The safetensors format: the length of a JSON header, the header, then every tensor's bytes.

#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <string_view>

#include "absl/status/statusor.h"

#include "weft/runtime/base/array.h"

namespace weft {

// The same limit as the format's own implementation.
inline constexpr int64_t kMaxSafetensorsHeaderBytes = 100'000'000;

struct Safetensors {
  std::map<std::string, Array> arrays;
  std::map<std::string, std::string> metadata;
};

// Checks the whole header against the file's size before it allocates any array.
absl::StatusOr<Safetensors> read_safetensors(const std::string& path);
// Leaves the elements in the file, which must not change while they are in use.
absl::StatusOr<Safetensors> map_safetensors(const std::string& path);
absl::StatusOr<Safetensors> parse_safetensors(std::string_view bytes);

// The metadata alone, after the same checks.
absl::StatusOr<std::map<std::string, std::string>> read_safetensors_metadata(
    const std::string& path);

// Atomic, as write_file is.
absl::Status write_safetensors(const std::string& path, const Safetensors& contents);

}  // namespace weft
