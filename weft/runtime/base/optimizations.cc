#include "weft/runtime/base/optimizations.h"

#include <algorithm>
#include <vector>

#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/base/thread_pool.h"

namespace weft {
namespace {

std::vector<std::string> disabled_in(const Options& options) {
  return absl::StrSplit(options.disable, ',', absl::SkipEmpty());
}

absl::Status expect_one_of(const char* flag, const std::string& value,
                           const std::vector<std::string>& known) {
  if (std::ranges::count(known, value) > 0) return absl::OkStatus();
  return invalid("--", flag, " takes ", absl::StrJoin(known, ", "), ", not '", value, "'",
                 suggestion(value, known));
}

}  // namespace

bool is_enabled(const Options& options, Optimization optimization) {
  return options.disable.empty() ||
         std::ranges::count(disabled_in(options), optimization.name()) == 0;
}

absl::Status validate_options(const Options& options) {
  if (options.devices < 1 || options.devices > kMaxThreads) {
    return invalid("--devices takes 1 to ", kMaxThreads, ", not ", options.devices);
  }
  for (const std::string& name : disabled_in(options)) {
    WEFT_RETURN_IF_ERROR(expect_one_of(
        "disable", name, {std::begin(Optimization::kNames), std::end(Optimization::kNames)}));
  }
  WEFT_RETURN_IF_ERROR(
      expect_one_of("matmul_precision", options.matmul_precision, {"highest", "tf32", "bf16"}));
  WEFT_RETURN_IF_ERROR(expect_one_of("opt", options.opt, {"quick", "default", "autotune"}));
  return expect_one_of("vectorize", options.vectorize, {"explicit", "llvm", "off"});
}

}  // namespace weft
