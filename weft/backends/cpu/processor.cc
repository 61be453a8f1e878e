#include "weft/backends/cpu/processor.h"

#include <unistd.h>

#include <map>

#include "absl/strings/str_split.h"
#include "llvm/TargetParser/Host.h"
#include "llvm/TargetParser/X86TargetParser.h"

#include "weft/runtime/base/cpu_features.h"
#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

using Features = std::map<std::string, bool>;

bool is_in_every_processor(llvm::StringRef feature) {
  return llvm::is_contained({"64bit", "cmov", "cx8", "fxsr", "mmx", "sse", "sse2", "x87"}, feature);
}

Features features_of(const std::string& cpu) {
  Features features;
  if (llvm::X86::parseArchX86(cpu, /*Only64Bit=*/true) == llvm::X86::CK_None) return features;
  llvm::SmallVector<llvm::StringRef> names;
  llvm::X86::getFeaturesForCPU(cpu, names);
  llvm::StringMap<bool> implied;
  for (llvm::StringRef name : names) {
    implied[name] = true;
    llvm::X86::updateImpliedFeatures(name, true, implied);
  }
  for (const auto& [name, is_on] : implied) features[name.str()] = is_on;
  return features;
}

// Leaves on only the features that a runtime without LLVM can look for.
Processor make_processor(const std::string& cpu, Features features) {
  Processor processor{cpu};
  for (const auto& [name, is_present] : features) {
    if (is_in_every_processor(name)) continue;
    const bool is_on = is_present && is_checkable_feature(name);
    absl::StrAppend(&processor.features, is_on ? "+" : "-", name, ",");
  }
  processor.features += "-prefer-256-bit";
  const bool is_wide = features["avx512bw"];
  processor.vector_bytes = is_wide ? 64 : features["avx"] ? 32 : 16;
  processor.vector_registers = is_wide ? 32 : 16;
  // A name does not tell, so these are the usual sizes.
  processor.cache_bytes = is_wide ? 1 << 20 : 512 << 10;
  return processor;
}

}  // namespace

const Processor& Processor::host() {
  static const Processor host = [] {
    const std::string cpu = llvm::sys::getHostCPUName().str();
    // A virtual machine may lack some of what its processor's name implies.
    Features features = features_of(cpu);
    for (auto& [name, is_present] : features) is_present = false;
    for (const auto& [name, is_present] : llvm::sys::getHostCPUFeatures()) {
      features[name.str()] = is_present;
    }
    Processor processor = make_processor(cpu, features);
    processor.cache_bytes = std::clamp<int64_t>(sysconf(_SC_LEVEL2_CACHE_SIZE), 256 << 10, 2 << 20);
    return processor;
  }();
  return host;
}

absl::StatusOr<Processor> Processor::named(const std::string& cpu) {
  if (cpu.empty() || cpu == "native") return host();
  llvm::SmallVector<llvm::StringRef> names;
  llvm::X86::fillValidCPUArchList(names, /*Only64Bit=*/true);
  if (llvm::is_contained(names, cpu)) return make_processor(cpu, features_of(cpu));
  return invalid("--target takes an x86-64 processor such as x86-64-v3 or znver4, not '", cpu, "'",
                 cpu.starts_with("sm_")
                     ? "; that one needs --runtime=gpu"
                     : suggestion(cpu, std::vector<std::string>(names.begin(), names.end())));
}

std::vector<std::string> Processor::required_features() const {
  std::vector<std::string> required;
  for (absl::string_view feature : absl::StrSplit(features, ',')) {
    if (absl::ConsumePrefix(&feature, "+")) required.emplace_back(feature);
  }
  return required;
}

}  // namespace weft
