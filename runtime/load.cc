#include "weft/runtime/load.h"

#include <algorithm>

#include "weft/runtime/cpu_executable.h"
#include "weft/runtime/distributed/partitioned.h"
#include "weft/runtime/flags.h"
#include "weft/runtime/gpu/executable.h"
#include "weft/runtime/plugins.h"
#include "weft/runtime/program_file.h"
#include "weft/runtime/status.h"

namespace weft {
namespace {

std::string word_of(const Flag& flag) { return absl::StrCat("--", flag.name, "=", flag.value()); }

absl::Status check_names(const StoredEntry& entry, const Signature& signature) {
  const size_t named = entry.arguments.size();
  if (named <= signature.arguments.size() && entry.results.size() == signature.results.size() &&
      std::ranges::equal(entry.captured, std::span(signature.arguments).subspan(named), {},
                         &Array::type, &Signature::Argument::type)) {
    return absl::OkStatus();
  }
  return invalid("the compiled program is damaged: its names do not match its arguments");
}

absl::StatusOr<std::shared_ptr<Executable>> load_on_one_device(Program program,
                                                               const Options& options) {
  if (gpu::is_gpu_runtime(options.runtime))
    return gpu::load_executable(std::move(program), options);
  return load_cpu_executable(std::move(program), options);
}

absl::StatusOr<LoadedEntry> load_or_recompile(StoredEntry& entry, Options options) {
  absl::StatusOr<std::shared_ptr<Executable>> loaded =
      entry.program ? load_executable(*std::exchange(entry.program, {}), options)
                    : absl::UnimplementedError("the program's code is for another version of weft");
  if (loaded.ok()) return LoadedEntry{*std::move(loaded)};
  if (!absl::IsUnimplemented(loaded.status()) || entry.ir.empty()) return loaded.status();
  const std::string cause(loaded.status().message());
  if (&weft_recompiler == nullptr) {
    return absl::UnimplementedError(cause + "; `weft compile` can compile the file again");
  }
  options.target.clear();
  WEFT_ASSIGN_OR_RETURN(auto executable, weft_recompiler.compile(entry.ir, options));
  return LoadedEntry{std::move(executable), cause};
}

}  // namespace

const Program* program_of(const Executable& executable) {
  const auto* loaded = dynamic_cast<const LoadedProgram*>(&one_share_of(executable));
  return loaded != nullptr ? &loaded->program() : nullptr;
}

absl::StatusOr<std::shared_ptr<Executable>> load_executable(Program program,
                                                            const Options& options) {
  if (program.partition.devices == 0) return load_on_one_device(std::move(program), options);
  return load_partitioned(program.partition, options,
                          [&](const Options& own) { return load_on_one_device(program, own); });
}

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

absl::StatusOr<LoadedEntry> load_entry(StoredEntry& entry, const Options& running) {
  WEFT_RETURN_IF_ERROR(load_plugins(running));
  WEFT_ASSIGN_OR_RETURN(const Options options, options_of(entry, running));
  WEFT_ASSIGN_OR_RETURN(LoadedEntry loaded, load_or_recompile(entry, options));
  WEFT_RETURN_IF_ERROR(check_names(entry, loaded.executable->signature()));
  return loaded;
}

}  // namespace weft
