#include "tools/commands/option_values.h"

#include <algorithm>
#include <map>

#include "absl/strings/str_split.h"

#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/optimizations.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/base/thread_pool.h"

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
    settings.push_back({word, options});
  }
  return settings;
}

}  // namespace weft
