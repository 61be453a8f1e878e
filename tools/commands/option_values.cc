#include "tools/commands/option_values.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_split.h"

#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/optimizations.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/base/thread_pool.h"
#include "weft/runtime/client/client.h"

namespace weft {
namespace {

using Values = std::vector<std::string>;

Values usual_values(const Flag& flag) {
  std::map<std::string, Values> usual = {
      {"runtime", {"compiled", "thunk"}},
      {"matmul_precision", {"highest", "tf32", "bf16"}},
      {"opt", {"quick", "default", "autotune"}},
      {"vectorize", {"explicit", "llvm", "off"}},
      {"disable", {std::begin(Optimization::kNames), std::end(Optimization::kNames)}}};
  for (int threads = 1; threads <= available_cores(); threads *= 2) {
    usual["threads"].push_back(absl::StrCat(threads));
  }
  Values values =
      std::holds_alternative<bool*>(flag.target) ? Values{"true", "false"} : usual[flag.name];
  std::erase(values, flag.value());
  values.insert(values.begin(), flag.value());
  return values;
}

std::string caveat_of(const std::string& name, const std::string& value) {
  if (name == "disable" && !value.empty())
    return "Another optimisation may do its work, so no difference does not show it useless.";
  if (name == "runtime" && value == "thunk")
    return "Both runtimes run the same kernels, so this shows dispatch and inlining, not their "
           "code.";
  if (name == "fusion") return "This cannot tell saved launches from saved traffic.";
  if (name == "matmul_precision")
    return "Without instructions for it, a CPU only rounds the operands.";
  return "";
}

// Leaving out a pass changes which kernels there are. These change the code of the same kernels.
void add_generated_code(std::vector<Setting>& settings) {
  Options changed = settings[0].options;
  changed.vectorize = "off";
  settings.push_back({"--vectorize=off", changed, "Library calls keep their vectors."});
  changed.vectorize = "llvm";
  settings.push_back(
      {"--vectorize=llvm", changed, "This is LLVM's vectoriser on weft's loops, not on XLA's."});
  changed.alias_metadata = false;
  settings.push_back({"--vectorize=llvm --noalias_metadata", changed,
                      "Only its difference from the row before is the metadata's."});
}

}  // namespace

absl::StatusOr<std::vector<Setting>> settings_to_compare(const std::string& request,
                                                         const Options& base) {
  Options options = base;
  if (options.threads == 0) options.threads = available_cores();
  const std::vector<Flag> flags = option_flags(options);
  const std::string name = request.substr(0, request.find('='));
  const auto flag = std::ranges::find(flags, name, &Flag::name);
  if (flag == flags.end()) {
    Values names;
    for (const Flag& known : flags) names.push_back(known.name);
    return invalid("--compare takes the name of an option, not '", name, "'",
                   suggestion(name, names));
  }
  const Values values = name == request
                            ? usual_values(*flag)
                            : Values(absl::StrSplit(request.substr(name.size() + 1), ','));
  if (values.size() < 2) {
    return invalid("--compare needs two values or more: --compare=", name, "=VALUE,VALUE");
  }
  std::vector<Setting> settings;
  for (const std::string& value : values) {
    const std::string word = absl::StrCat("--", name, "=", value);
    WEFT_RETURN_IF_ERROR(parse_flags(flags, std::span(&word, 1)).status());
    WEFT_RETURN_IF_ERROR(validate_options(options));
    settings.push_back({word, options, settings.empty() ? "" : caveat_of(name, value)});
  }
  if (request == "disable" && !is_gpu_runtime(base.runtime)) add_generated_code(settings);
  return settings;
}

}  // namespace weft
