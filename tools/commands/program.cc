#include "tools/commands/program.h"

#include <iostream>
#include <set>

#include "absl/strings/str_format.h"
#include "absl/strings/str_replace.h"

#include "tools/io/tensor_files.h"
#include "weft/backends/backend.h"
#include "weft/backends/driver/check.h"
#include "weft/backends/driver/compiler.h"
#include "weft/backends/driver/explain.h"
#include "weft/ir/import/import.h"
#include "weft/ir/import/parse.h"
#include "weft/ir/types.h"
#include "weft/passes/distribute/distribute.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/optimizations.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/calls/plugins.h"
#include "weft/runtime/client/client.h"
#include "weft/runtime/client/partitioned.h"
#include "weft/runtime/io/file.h"
#include "weft/runtime/profiler/profiler.h"

namespace weft {
namespace {

absl::StatusOr<StoredFile> deserialize(const std::string& path, std::string_view bytes) {
  absl::StatusOr<StoredFile> file = deserialize_program_file(bytes);
  return file.ok() ? std::move(file) : in_file(path, file.status());
}

// One that is cut short or damaged at its start is known by its name.
bool is_compiled(const std::string& path, std::string_view bytes) {
  return is_program_file(bytes) || path.ends_with(".weft");
}

// Without --encoding, the parser decodes the text itself.
absl::StatusOr<std::string> decoded(const std::string& path, std::string bytes,
                                    const std::string& encoding) {
  if (encoding.empty()) return bytes;
  absl::StatusOr<std::string> text = decode_text(bytes, encoding);
  return text.ok() ? std::move(text) : in_file(path, text.status());
}

// The options of `entry`, changed by those that the user chose.
absl::StatusOr<Options> options_over(const StoredEntry& entry, const Options& given,
                                     std::span<const std::string> words) {
  std::vector<std::string> chosen = code_flags(given);
  for (const std::string& word : words) {
    Options ignored;
    if (parse_flags(option_flags(ignored), {&word, 1}).ok()) chosen.push_back(word);
  }
  WEFT_ASSIGN_OR_RETURN(Options options, options_of(entry, given));
  WEFT_RETURN_IF_ERROR(parse_flags(option_flags(options), chosen).status());
  return options;
}

absl::Status require_ir(const std::string& path, const StoredEntry& entry) {
  if (!entry.ir.empty()) return absl::OkStatus();
  return invalid(path, " holds no IR, so it can only be run as it was compiled");
}

// JAX locates an argument by its path, such as params['w'][0]. That becomes params.w.0.
std::vector<std::string> argument_names(mlir::func::FuncOp main) {
  std::vector<std::string> names;
  for (mlir::Value argument : main.getArguments()) {
    const auto location = llvm::dyn_cast<mlir::NameLoc>(argument.getLoc());
    if (!location) return {};
    names.push_back(absl::StrReplaceAll(location.getName().str(),
                                        {{"['", "."}, {"']", ""}, {"[", "."}, {"]", ""}}));
  }
  const std::set<std::string> distinct(names.begin(), names.end());
  if (distinct.size() < names.size() || distinct.contains("")) return {};
  return names;
}

absl::StatusOr<StoredEntry> compile_text(const std::string& path, const std::string& text,
                                         const Options& options) {
  Source source(text, path);
  WEFT_ASSIGN_OR_RETURN(const mlir::ModuleOp module, source.module());
  const absl::StatusOr<mlir::func::FuncOp> main = ir::main_function(module);
  if (!main.ok()) return in_file(path, main.status());
  std::vector<std::string> names = argument_names(*main);
  WEFT_ASSIGN_OR_RETURN(StoredEntry entry, compile_entry(module, options));
  if (!names.empty()) entry.arguments = std::move(names);
  return entry;
}

}  // namespace

struct ProgramFile::Contents {
  // Leaves in `text` the entry's IR, and loads its code if that is what was asked for.
  absl::Status choose(std::string& text, const EntryChoice& choice, bool needs_module) {
    WEFT_ASSIGN_OR_RETURN(StoredFile file, deserialize(path, text));
    const absl::StatusOr<size_t> index = file.index_of(choice.name);
    if (!index.ok()) return invalid(path, ": ", index.status().message(), " (--entry)");
    stored = std::move(file.entries[*index]);
    const std::string given_target = options.target;
    WEFT_ASSIGN_OR_RETURN(options, options_over(stored, options, choice.words));
    if (needs_module || !options.dump_to.empty() || code_flags(options) != stored.flags) {
      options.target = given_target;
      text = stored.ir;
      return require_ir(path, stored);
    }
    const absl::StatusOr<LoadedEntry> loaded = Client::of_process().load_entry(stored, options);
    if (!loaded.ok()) return in_file(path, loaded.status());
    cached = loaded->executable;
    if (loaded->recompiled_because.empty()) return absl::OkStatus();
    std::cerr << path << ": " << loaded->recompiled_because << "; compiled it again\n";
    options.target.clear();
    return absl::OkStatus();
  }

  std::string advice_on_constants() {
    const mlir::ModuleOp program = source->module().value_or(nullptr);
    const auto main = program ? ir::main_function(program).value_or(nullptr) : nullptr;
    return main ? ir::advice_on_constants(main) : "";
  }

  std::string path;
  Options options;
  StoredEntry stored;  // Empty for StableHLO.
  std::optional<Source> source;
  mlir::ModuleOp module;
  std::shared_ptr<Executable> cached;  // In place of the module.
};

ProgramFile::ProgramFile() : contents_(std::make_unique<Contents>()) {}
ProgramFile::~ProgramFile() = default;

absl::StatusOr<std::unique_ptr<ProgramFile>> ProgramFile::read(const std::string& path,
                                                               const Options& options,
                                                               const EntryChoice& choice) {
  return open(path, options, choice, /*needs_module=*/true);
}

absl::StatusOr<std::unique_ptr<ProgramFile>> ProgramFile::read_to_compile(
    const std::string& path, const Options& options, const EntryChoice& choice) {
  return open(path, options, choice, /*needs_module=*/false);
}

absl::StatusOr<std::unique_ptr<ProgramFile>> ProgramFile::open(const std::string& path,
                                                               const Options& options,
                                                               const EntryChoice& choice,
                                                               bool needs_module) {
  profiler::start_if_asked(options);
  const profiler::Span compiling(Activity::compiling);
  std::unique_ptr<ProgramFile> file(new ProgramFile);
  Contents& contents = *file->contents_;
  contents.path = path;
  contents.options = options;
  WEFT_ASSIGN_OR_RETURN(std::string text, read_file(path));
  if (is_compiled(path, text)) {
    WEFT_RETURN_IF_ERROR(contents.choose(text, choice, needs_module));
  } else if (!choice.name.empty() && choice.name != "main") {
    return invalid(path, " is StableHLO, whose only entry point is main");
  } else {
    WEFT_ASSIGN_OR_RETURN(text, decoded(path, std::move(text), choice.encoding));
  }
  Source& source = contents.source.emplace(std::move(text), path);
  if (!needs_module && !contents.cached)
    contents.cached = Compiler::of_process().find(source, contents.options);
  if (contents.cached) return file;
  WEFT_ASSIGN_OR_RETURN(contents.module, source.module());
  return file;
}

bool ProgramFile::was_cached() const { return contents_->cached != nullptr; }

const Options& ProgramFile::options() const { return contents_->options; }

absl::StatusOr<Signature> ProgramFile::signature() const {
  if (was_cached()) return contents_->cached->signature();
  const absl::StatusOr<mlir::func::FuncOp> main = ir::main_function(contents_->module);
  if (!main.ok()) return in_file(contents_->path, main.status());
  WEFT_ASSIGN_OR_RETURN(const Partition partition, partition_of(*main));
  return whole_signature(ir::signature_of(*main), partition);
}

absl::StatusOr<std::vector<Array>> ProgramFile::arguments(const std::string& inputs,
                                                          std::optional<uint64_t> seed) const {
  const StoredEntry& stored = contents_->stored;
  WEFT_ASSIGN_OR_RETURN(Signature open, signature());
  open.arguments.resize(open.arguments.size() -
                        std::min(open.arguments.size(), stored.captured.size()));
  absl::StatusOr<std::vector<Array>> arrays = seed && inputs.empty()
                                                  ? random_arguments(open, *seed)
                                                  : read_arguments(inputs, open, stored.arguments);
  if (!arrays.ok()) {
    return absl::Status(arrays.status().code(),
                        absl::StrCat(arrays.status().message(), contents_->advice_on_constants()));
  }
  arrays->insert(arrays->end(), stored.captured.begin(), stored.captured.end());
  return arrays;
}

absl::StatusOr<int> ProgramFile::check(std::span<const Array> arguments,
                                       const Options& options) const {
  WEFT_RETURN_IF_ERROR(find_backend(options.runtime).status());
  std::vector<Options> settings{options};
  Options next = options;
  // The others need a GPU or much time, or are a plug-in's, and may lack ops.
  for (const std::string& runtime : std::set<std::string>{"compiled", "thunk", options.runtime}) {
    for (bool fusion : {true, false}) {
      for (int threads : {options.threads, options.threads == 1 ? 0 : 1}) {
        std::tie(next.runtime, next.fusion, next.threads) = std::tie(runtime, fusion, threads);
        if (next != options) settings.push_back(next);
      }
    }
  }
  std::erase_if(settings, [](const Options& setting) { return setting.runtime == "reference"; });
  WEFT_RETURN_IF_ERROR(check_against_reference(contents_->module, arguments, settings));
  return settings.size();
}

absl::StatusOr<Explanation> ProgramFile::explain(std::span<const Array> arguments,
                                                 int64_t calls) const {
  return explain_program(
      text(/*with_locations=*/true), arguments, options(),
      {.name = contents_->path, .argument_names = contents_->stored.arguments, .calls = calls});
}

absl::StatusOr<std::shared_ptr<Executable>> ProgramFile::compile(const Options& options) {
  if (was_cached()) return contents_->cached;
  WEFT_ASSIGN_OR_RETURN(const auto result,
                        Compiler::of_process().find_or_compile(*contents_->source, options));
  return result.executable;
}

absl::Status ProgramFile::run_passes(std::span<const std::string> names, const Options& options) {
  mlir::ModuleOp module = contents_->module;
  WEFT_ASSIGN_OR_RETURN(Dump dump,
                        Dump::create(options.dump_to, module.getName().value_or("main")));
  WEFT_RETURN_IF_ERROR(dump.write_pass("input", module));
  WEFT_ASSIGN_OR_RETURN(const Backend* backend, find_backend(options.runtime));
  absl::Status status = dump.runner(options, backend->target()).run(module, names);
  if (status.ok()) status = ir::verify(module);
  status.Update(dump.finish(options, status));
  return status;
}

std::string ProgramFile::text(bool with_locations) const {
  return ir::to_text(contents_->module, with_locations);
}

absl::StatusOr<StoredFile> compile_file(const std::string& path, const Options& options,
                                        std::span<const std::string> words,
                                        const std::string& encoding) {
  WEFT_ASSIGN_OR_RETURN(const std::string bytes, read_file(path));
  StoredFile file;
  if (!is_compiled(path, bytes)) {
    WEFT_ASSIGN_OR_RETURN(const std::string text, decoded(path, bytes, encoding));
    WEFT_ASSIGN_OR_RETURN(file.entries.emplace_back(), compile_text(path, text, options));
    return file;
  }
  WEFT_ASSIGN_OR_RETURN(file, deserialize(path, bytes));
  for (StoredEntry& entry : file.entries) {
    WEFT_RETURN_IF_ERROR(require_ir(path, entry));
    WEFT_ASSIGN_OR_RETURN(Options chosen, options_over(entry, options, words));
    chosen.target = options.target;
    WEFT_ASSIGN_OR_RETURN(StoredEntry fresh, compile_text(path, entry.ir, chosen));
    entry.flags = std::move(fresh.flags);
    entry.program = std::move(fresh.program);
  }
  return file;
}

absl::Status prepare_options(const Options& options) {
  WEFT_RETURN_IF_ERROR(load_plugins(options));
  WEFT_RETURN_IF_ERROR(validate_options(options));
  return find_backend(options.runtime).status();
}

std::string describe_passes() {
  std::string text;
  for (const Pass& pass : all_passes()) {
    absl::StrAppendFormat(&text, "  %-22s %s\n", pass.name, pass.summary);
  }
  return text;
}

}  // namespace weft
