#include "weft/tools/program.h"

#include "absl/strings/str_format.h"

#include "weft/backends/backend.h"
#include "weft/backends/cache_entry.h"
#include "weft/backends/check.h"
#include "weft/backends/compile.h"
#include "weft/ir/context.h"
#include "weft/ir/parse.h"
#include "weft/ir/types.h"
#include "weft/passes/passes.h"
#include "weft/runtime/file.h"
#include "weft/runtime/profiler.h"
#include "weft/runtime/status.h"

namespace weft {

struct ProgramFile::Contents {
  std::string path;
  std::unique_ptr<mlir::MLIRContext> context;
  ir::OwningModule module;
  std::optional<CacheEntry> entry;
  std::shared_ptr<Executable> cached;  // In place of the module.
};

ProgramFile::ProgramFile() : contents_(std::make_unique<Contents>()) {}
ProgramFile::~ProgramFile() = default;

absl::StatusOr<std::unique_ptr<ProgramFile>> ProgramFile::read(const std::string& path) {
  return read_to_compile(path, {.cache = false});
}

absl::StatusOr<std::unique_ptr<ProgramFile>> ProgramFile::read_to_compile(const std::string& path,
                                                                          const Options& options) {
  profiler::start_if_asked(options);
  const profiler::Span compiling(Activity::compiling);
  std::unique_ptr<ProgramFile> file(new ProgramFile);
  Contents& contents = *file->contents_;
  contents.path = path;
  WEFT_ASSIGN_OR_RETURN(const std::string text, read_file(path));
  // The path reaches compiled code only in the messages about NaNs.
  contents.cached = contents.entry.emplace(options.check_nans ? path + text : text, options).load();
  if (contents.cached) return file;
  contents.context = ir::make_context();
  WEFT_ASSIGN_OR_RETURN(contents.module, ir::parse_program(contents.context.get(), text, path));
  return file;
}

bool ProgramFile::was_cached() const { return contents_->cached != nullptr; }

absl::StatusOr<Signature> ProgramFile::signature() const {
  if (was_cached()) return contents_->cached->signature();
  const absl::StatusOr<mlir::func::FuncOp> main = ir::main_function(*contents_->module);
  if (!main.ok()) return in_file(contents_->path, main.status());
  return ir::signature_of(*main);
}

absl::StatusOr<int> ProgramFile::check(std::span<const Array> arguments,
                                       const Options& options) const {
  WEFT_RETURN_IF_ERROR(find_backend(options.runtime).status());
  std::vector<Options> settings{options};
  Options next = options;
  for (const std::string& runtime : backend_names()) {
    for (bool fusion : {true, false}) {
      for (int threads : {options.threads, options.threads == 1 ? 0 : 1}) {
        std::tie(next.runtime, next.fusion, next.threads) = std::tie(runtime, fusion, threads);
        if (next != options) settings.push_back(next);
      }
    }
  }
  std::erase_if(settings, [](const Options& setting) { return setting.runtime == "reference"; });
  WEFT_RETURN_IF_ERROR(check_against_reference(*contents_->module, arguments, settings));
  return settings.size();
}

absl::StatusOr<std::shared_ptr<Executable>> ProgramFile::compile(const Options& options) {
  if (was_cached()) return contents_->cached;
  WEFT_ASSIGN_OR_RETURN(auto executable, weft::compile(*contents_->module, options));
  contents_->entry->store(*executable);
  return executable;
}

absl::Status ProgramFile::run_passes(std::span<const std::string> names, const Options& options) {
  mlir::ModuleOp module = *contents_->module;
  WEFT_ASSIGN_OR_RETURN(Dump dump,
                        Dump::create(options.dump_to, module.getName().value_or("main")));
  WEFT_RETURN_IF_ERROR(weft::run_passes(module, names, options, &dump));
  return ir::verify(module);
}

std::string ProgramFile::text(bool with_locations) const {
  return ir::to_text(*contents_->module, with_locations);
}

std::string describe_passes() {
  std::string text;
  for (const Pass& pass : all_passes()) {
    absl::StrAppendFormat(&text, "  %-22s %s\n", pass.name, pass.summary);
  }
  return text;
}

}  // namespace weft
