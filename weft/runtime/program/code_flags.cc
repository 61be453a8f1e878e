#include "weft/runtime/program/code_flags.h"

#include <algorithm>

#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

std::string word_of(const Flag& flag) { return absl::StrCat("--", flag.name, "=", flag.value()); }

}  // namespace

bool shapes_code(const std::string& flag_name) {
  constexpr std::string_view kOthers[] = {"threads", "cache",         "cache_dir", "dump_to",
                                          "profile", "guard_buffers", "thunk_dag", "cuda_graphs",
                                          "plugin",  "rank_timeout"};
  return std::ranges::count(kOthers, flag_name) == 0;
}

std::vector<std::string> code_flags(Options options) {
  Options defaults;
  const std::vector<Flag> flags = option_flags(options), usual = option_flags(defaults);
  std::vector<std::string> words;
  for (size_t i = 0; i < flags.size(); ++i) {
    if (shapes_code(flags[i].name) && flags[i].value() != usual[i].value()) {
      words.push_back(word_of(flags[i]));
    }
  }
  return words;
}

absl::StatusOr<Options> options_of(const StoredEntry& entry, Options running) {
  Options defaults;
  std::vector<std::string> words;
  for (const Flag& flag : option_flags(defaults)) {
    if (shapes_code(flag.name)) words.push_back(word_of(flag));
  }
  words.insert(words.end(), entry.flags.begin(), entry.flags.end());
  const absl::Status status = parse_flags(option_flags(running), words).status();
  if (status.ok()) return running;
  return invalid("the program was compiled with an option that this weft lacks: ",
                 status.message());
}

}  // namespace weft
