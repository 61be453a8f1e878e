#include "weft/runtime/base/flags.h"

#include <algorithm>
#include <cctype>
#include <cmath>
#include <cstdlib>
#include <numeric>
#include <optional>

#include "absl/strings/numbers.h"
#include "absl/strings/str_format.h"
#include "absl/strings/str_join.h"
#include "absl/strings/str_split.h"

#include "weft/runtime/base/status.h"

namespace weft {
namespace {

size_t edit_distance(const std::string& a, const std::string& b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (char letter : a) {
    size_t diagonal = row[0]++;
    for (size_t j = 1; j < row.size(); ++j) {
      const bool differs = std::tolower(letter & 0xFF) != std::tolower(b[j - 1] & 0xFF);
      const size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + differs});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

// Each returns what it expected, or null once it has set `value`.
const char* parse(const std::string& text, bool& value) {
  return absl::SimpleAtob(text, &value) ? nullptr : "true or false";
}

const char* parse(const std::string& text, std::integral auto& value) {
  return absl::SimpleAtoi(text, &value) && value >= 0 ? nullptr : "a whole number, 0 or more";
}

const char* parse(const std::string& text, double& value) {
  const bool valid = absl::SimpleAtod(text, &value) && std::isfinite(value) && value >= 0;
  return valid ? nullptr : "a number, 0 or more";
}

const char* parse(const std::string& text, std::string& value) {
  value = text;
  return nullptr;
}

const char* parse(const std::string& text, std::vector<std::string>& values) {
  values.push_back(text);
  return nullptr;
}

std::string spell(bool value) { return value ? "true" : "false"; }
std::string spell(const std::vector<std::string>& values) { return absl::StrJoin(values, ", "); }
std::string spell(const auto& value) { return absl::StrCat(value); }

bool is_switch(const Flag& flag) { return std::holds_alternative<bool*>(flag.target); }

absl::Status set_flag(std::span<const Flag> flags, const std::string& name,
                      const std::optional<std::string>& text) {
  std::vector<std::string> known;
  for (const Flag& flag : flags) {
    const bool negated = is_switch(flag) && !text && name == "--no" + flag.name;
    if (name == "--" + flag.name || negated) {
      if (!text && !is_switch(flag)) return invalid(name, " needs a value: ", name, "=VALUE");
      const std::string value = text.value_or(negated ? "false" : "true");
      const char* expected = std::visit([&](auto* to) { return parse(value, *to); }, flag.target);
      if (expected == nullptr) return absl::OkStatus();
      return invalid(name, " takes ", expected, ", not '", value, "'",
                     is_switch(flag) ? suggestion(value, {{"true", "false"}}) : "");
    }
    known.push_back("--" + flag.name);
    if (is_switch(flag)) known.push_back("--no" + flag.name);
  }
  return invalid("unknown flag ", name, suggestion(name, known));
}

}  // namespace

std::string Flag::value() const {
  return std::visit([](const auto* value) { return spell(*value); }, target);
}

std::vector<Flag> option_flags(Options& options) {
  return {
      {"runtime", &options.runtime,
       "what runs the program: compiled, thunk, reference, gpu or gpu-sim"},
      {"threads", &options.threads, "threads that share a kernel; 0 is one for each core"},
      {"fusion", &options.fusion, "fuse ops into shared kernels"},
      {"cache", &options.cache, "reuse the executable of an equal program"},
      {"guard_buffers", &options.guard_buffers,
       "give each buffer a NaN-filled mapping that ends at a guard page"},
      {"plugin", &options.plugin, "shared libraries that add kernels, passes or back ends"},
      {"dump_to", &options.dump_to, "folder for the IR after every pass, and the generated code"},
      {"matmul_precision", &options.matmul_precision,
       "what f32 matmuls round their operands to: highest, tf32 or bf16"},
      {"opt", &options.opt, "how hard the compiler tries: quick, default or autotune"},
      {"cache_dir", &options.cache_dir,
       "folder of the cache on disk, if not weft in the user's cache folder"},
      {"check_nans", &options.check_nans, "fail at the first op that makes a NaN, and name it"},
      {"disable", &options.disable, "optimisations to leave out, with commas between them"},
      {"vectorize", &options.vectorize, "who makes vector code: explicit (weft), llvm or off"},
      {"alias_metadata", &options.alias_metadata,
       "with --vectorize=llvm, say which buffers cannot overlap"},
      {"thunk_dag", &options.thunk_dag,
       "with --runtime=thunk, run thunks as a graph of dependencies, not in sequence"},
      {"cuda_graphs", &options.cuda_graphs, "on a GPU, replay a call's launches as a CUDA graph"},
      {"onednn", &options.onednn, "give f32 matmuls to oneDNN rather than to generated code"},
      {"profile", &options.profile, "time every kernel; report, and write a trace, at the end"},
      {"devices", &options.devices, "devices in this process, for pmap and sharded programs"},
      {"rank_timeout", &options.rank_timeout,
       "seconds to wait for another MPI rank before failing; 0 is for ever"},
      {"target", &options.target,
       "processor to compile for, if not this one: x86-64-v3, znver4, sm_90 and so on"},
  };
}

absl::StatusOr<std::vector<std::string>> parse_flags(std::span<const Flag> flags,
                                                     std::span<const std::string> words) {
  std::vector<std::string> others;
  for (const std::string& word : words) {
    if (!word.starts_with("--")) {
      const std::string name = word.substr(0, word.find('='));
      if (name.starts_with("-") && std::ranges::count(flags, name.substr(1), &Flag::name) > 0) {
        return invalid("unknown flag ", name, "; did you mean -", name, "?");
      }
      others.push_back(word);
      continue;
    }
    const size_t equals = word.find('=');
    std::optional<std::string> text;
    if (equals != std::string::npos) text = word.substr(equals + 1);
    WEFT_RETURN_IF_ERROR(set_flag(flags, word.substr(0, equals), text));
  }
  return others;
}

std::string describe_flags(std::span<const Flag> flags) {
  std::string text;
  for (const Flag& flag : flags) {
    const std::string usage = is_switch(flag) ? "--[no]" + flag.name : "--" + flag.name + "=";
    const std::string value = flag.value();  // A negative number stands for "not given".
    absl::StrAppendFormat(&text, "  %-22s %s%s\n", usage, flag.help,
                          value.empty() || value[0] == '-' ? "" : " (" + value + ")");
  }
  return text;
}

absl::StatusOr<Options> options_from_environment() {
  Options options;
  const char* variable = secure_getenv("WEFT_FLAGS");  // It can load code.
  if (variable == nullptr) return options;
  const std::vector<std::string> words =
      absl::StrSplit(variable, absl::ByAnyChar(" \t\n"), absl::SkipEmpty());
  const auto others = parse_flags(option_flags(options), words);
  if (!others.ok()) return invalid("WEFT_FLAGS: ", others.status().message());
  if (!others->empty()) return invalid("WEFT_FLAGS: '", others->front(), "' is not a flag");
  return options;
}

std::string suggestion(const std::string& word, std::span<const std::string> candidates) {
  const auto distance = [&](const std::string& other) { return edit_distance(word, other); };
  const auto nearest = std::ranges::min_element(candidates, {}, distance);
  const bool is_near = nearest != candidates.end() && distance(*nearest) <= 1 + word.size() / 4;
  // A word that was cut short may be far from what it stands for.
  const auto completes = [&](const std::string& other) { return other.starts_with(word); };
  const auto best = is_near ? nearest : std::ranges::find_if(candidates, completes);
  return best == candidates.end() || (word.size() < 3 && !is_near)
             ? ""
             : "; did you mean " + *best + "?";
}

}  // namespace weft
