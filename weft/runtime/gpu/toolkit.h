// Where NVIDIA's files are.

#pragma once

#include <optional>
#include <string>

namespace weft::gpu {

// The first file at this relative path in a CUDA Toolkit, in a conda environment, or among NVIDIA's
// Python packages beside weft's.
std::optional<std::string> find_in_toolkit(const std::string& path);

}  // namespace weft::gpu
