#include "weft/backends/cpu/target.h"

#include <unistd.h>

#include "absl/strings/str_cat.h"
#include "llvm/TargetParser/Host.h"

namespace weft {

const Target& Target::host() {
  static const Target host = [] {
    const llvm::StringMap<bool> features = llvm::sys::getHostCPUFeatures();
    Target target{llvm::sys::getHostCPUName().str()};
    for (const auto& [name, is_on] : features)
      absl::StrAppend(&target.features, is_on ? "+" : "-", name.str(), ",");
    target.features += "-prefer-256-bit";
    target.vector_bytes = features.lookup("avx512bw") ? 64 : features.lookup("avx") ? 32 : 16;
    target.vector_registers = features.lookup("avx512bw") ? 32 : 16;
    target.cache_bytes = std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10, 2 << 20);
    return target;
  }();
  return host;
}

}  // namespace weft
