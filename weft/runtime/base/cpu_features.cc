#include "weft/runtime/base/cpu_features.h"

using _Bool = bool;  // The next header is written for C alone.
#include <algorithm>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"
#include <sys/platform/x86.h>

#include "weft/runtime/base/machine.h"

namespace weft {
namespace {

// By LLVM's name. The C library knows whether the processor has each, and the system supports it.
using Feature = std::pair<std::string_view, unsigned>;
constexpr Feature kFeatures[] = {
    {"sse3", x86_cpu_SSE3},
    {"ssse3", x86_cpu_SSSE3},
    {"sse4.1", x86_cpu_SSE4_1},
    {"sse4.2", x86_cpu_SSE4_2},
    {"popcnt", x86_cpu_POPCNT},
    {"movbe", x86_cpu_MOVBE},
    {"lzcnt", x86_cpu_LZCNT},
    {"bmi", x86_cpu_BMI1},
    {"bmi2", x86_cpu_BMI2},
    {"avx", x86_cpu_AVX},
    {"fma", x86_cpu_FMA},
    {"f16c", x86_cpu_F16C},
    {"avx2", x86_cpu_AVX2},
    {"avx512f", x86_cpu_AVX512F},
    {"avx512bw", x86_cpu_AVX512BW},
    {"avx512cd", x86_cpu_AVX512CD},
    {"avx512dq", x86_cpu_AVX512DQ},
    {"avx512vl", x86_cpu_AVX512VL},
    {"avx512vbmi", x86_cpu_AVX512_VBMI},
    {"avx512vbmi2", x86_cpu_AVX512_VBMI2},
    {"avx512vpopcntdq", x86_cpu_AVX512_VPOPCNTDQ},
    {"avx512vnni", x86_cpu_AVX512_VNNI},
    {"avxvnni", x86_cpu_AVX_VNNI},
    {"avx512bf16", x86_cpu_AVX512_BF16},
    {"amx-bf16", x86_cpu_AMX_BF16},
    {"avx512fp16", x86_cpu_AVX512_FP16},
};

const Feature* find_feature(std::string_view name) {
  const Feature* found = std::ranges::find(kFeatures, name, &Feature::first);
  return found == std::end(kFeatures) ? nullptr : found;
}

}  // namespace

bool is_checkable_feature(std::string_view name) { return find_feature(name) != nullptr; }

bool has_feature(std::string_view name) {
  const Feature* feature = find_feature(name);
  return feature != nullptr && x86_cpu_active(feature->second);
}

absl::Status require_features(const std::string& target, std::span<const std::string> features) {
  std::vector<std::string> missing;
  for (const std::string& name : features) {
    if (!has_feature(name)) missing.push_back(name);
  }
  if (missing.empty()) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat("the program was compiled for ", target,
                                               ", and this processor (", processor_name(),
                                               ") lacks ", absl::StrJoin(missing, ", ")));
}

}  // namespace weft
