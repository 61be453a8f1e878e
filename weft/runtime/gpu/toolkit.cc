#include "weft/runtime/gpu/toolkit.h"

#include <dlfcn.h>

#include <cstdlib>
#include <filesystem>
#include <vector>

namespace weft::gpu {
std::optional<std::string> find_in_toolkit(const std::string& path) {
  namespace fs = std::filesystem;
  std::vector<fs::path> roots;
  for (const char* variable : {"CUDA_HOME", "CUDA_PATH", "CONDA_PREFIX"}) {
    if (const char* folder = std::getenv(variable); folder && *folder) roots.emplace_back(folder);
  }
  // In a wheel, this library is site-packages/weft/native/libweft_jax.so.
  if (Dl_info own; dladdr(reinterpret_cast<void*>(&find_in_toolkit), &own) != 0) {
    const fs::path packages = fs::path(own.dli_fname).parent_path() / "../../nvidia";
    roots.insert(roots.end(), {packages / "cu13", packages / "nccl"});
  }
  roots.insert(roots.end(), {"/usr/local/cuda", "/opt/cuda", "/usr/lib/cuda"});
  for (const fs::path& root : roots) {
    if (std::error_code ignored; fs::exists(root / path, ignored)) return root / path;
  }
  return std::nullopt;
}

}  // namespace weft::gpu
