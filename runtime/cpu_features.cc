#include "weft/runtime/cpu_features.h"

#include <cpuid.h>

#include <algorithm>
#include <cstdint>
#include <vector>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_join.h"

#include "weft/runtime/machine.h"

namespace weft {
namespace {

enum Register { eax, ebx, ecx, edx };

// The bits of XCR0 which say that the system saves these registers.
constexpr uint32_t kYmm = 0x06, kZmm = 0xe6;

struct Feature {
  std::string_view name;
  unsigned leaf, subleaf;
  Register where;
  unsigned mask;
  uint32_t state = 0;
};

constexpr Feature kFeatures[] = {
    {"sse3", 1, 0, ecx, bit_SSE3},
    {"ssse3", 1, 0, ecx, bit_SSSE3},
    {"sse4.1", 1, 0, ecx, bit_SSE4_1},
    {"sse4.2", 1, 0, ecx, bit_SSE4_2},
    {"popcnt", 1, 0, ecx, bit_POPCNT},
    {"movbe", 1, 0, ecx, bit_MOVBE},
    {"lzcnt", 0x80000001, 0, ecx, bit_LZCNT},
    {"bmi", 7, 0, ebx, bit_BMI},
    {"bmi2", 7, 0, ebx, bit_BMI2},
    {"avx", 1, 0, ecx, bit_AVX, kYmm},
    {"fma", 1, 0, ecx, bit_FMA, kYmm},
    {"f16c", 1, 0, ecx, bit_F16C, kYmm},
    {"avx2", 7, 0, ebx, bit_AVX2, kYmm},
    {"avx512f", 7, 0, ebx, bit_AVX512F, kZmm},
    {"avx512bw", 7, 0, ebx, bit_AVX512BW, kZmm},
    {"avx512cd", 7, 0, ebx, bit_AVX512CD, kZmm},
    {"avx512dq", 7, 0, ebx, bit_AVX512DQ, kZmm},
    {"avx512vl", 7, 0, ebx, bit_AVX512VL, kZmm},
    {"avx512vbmi", 7, 0, ecx, bit_AVX512VBMI, kZmm},
    {"avx512vbmi2", 7, 0, ecx, bit_AVX512VBMI2, kZmm},
    {"avx512vpopcntdq", 7, 0, ecx, bit_AVX512VPOPCNTDQ, kZmm},
    {"avx512bf16", 7, 1, eax, bit_AVX512BF16, kZmm},
    {"avx512fp16", 7, 0, edx, bit_AVX512FP16, kZmm},
};

bool cpuid_reports(const Feature& feature) {
  unsigned words[4] = {};
  __get_cpuid_count(feature.leaf, feature.subleaf, words, words + 1, words + 2, words + 3);
  return (words[feature.where] & feature.mask) != 0;
}

uint32_t saved_state() {
  uint32_t low = 0, high = 0;
  if (cpuid_reports({"osxsave", 1, 0, ecx, bit_OSXSAVE})) {
    asm("xgetbv" : "=a"(low), "=d"(high) : "c"(0));
  }
  return low;
}

// Asked once, since CPUID traps in a virtual machine.
const std::vector<std::string_view>& present_features() {
  static const auto& present = *[] {
    auto* names = new std::vector<std::string_view>;
    const uint32_t state = saved_state();
    for (const Feature& feature : kFeatures) {
      if ((state & feature.state) != feature.state) continue;
      if (cpuid_reports(feature)) names->push_back(feature.name);
    }
    return names;
  }();
  return present;
}

}  // namespace

bool is_checkable_feature(std::string_view name) {
  return std::ranges::count(kFeatures, name, &Feature::name) > 0;
}

absl::Status require_features(const std::string& target, std::span<const std::string> features) {
  std::vector<std::string> missing;
  for (const std::string& name : features) {
    if (std::ranges::count(present_features(), name) == 0) missing.push_back(name);
  }
  if (missing.empty()) return absl::OkStatus();
  return absl::UnimplementedError(absl::StrCat("the program was compiled for ", target,
                                               ", and this processor (", processor_name(),
                                               ") lacks ", absl::StrJoin(missing, ", ")));
}

}  // namespace weft
