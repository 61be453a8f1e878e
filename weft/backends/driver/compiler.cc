#include "weft/backends/driver/compiler.h"

#include "weft/backends/backend.h"
#include "weft/backends/driver/cache_key.h"
#include "weft/backends/explain/diagnosis.h"
#include "weft/ir/import/context.h"
#include "weft/passes/distribute/distribute.h"
#include "weft/runtime/base/optimizations.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/calls/plugins.h"
#include "weft/runtime/client/client.h"
#include "weft/runtime/client/partitioned.h"
#include "weft/runtime/profiler/profiler.h"
#include "weft/runtime/program/disk_cache.h"

namespace weft {
namespace {

// Resolves the transforms, and then calls `finish` with the back end and the dump.
template <typename Result, typename Finish>
absl::StatusOr<Result> compile_with(mlir::ModuleOp module, const Options& options, Finish finish) {
  const ForkGuard guard;  // LLVM has locks of its own.
  WEFT_RETURN_IF_ERROR(ir::require_memory_for(module));
  WEFT_RETURN_IF_ERROR(validate_options(options));
  WEFT_RETURN_IF_ERROR(load_plugins(options));
  profiler::start_if_asked(options);
  const profiler::Span compiling(Activity::compiling);
  WEFT_ASSIGN_OR_RETURN(const Backend* backend, find_backend(options.runtime));
  WEFT_RETURN_IF_ERROR(ir::main_function(module).status());
  WEFT_ASSIGN_OR_RETURN(Dump dump,
                        Dump::create(options.dump_to, module.getName().value_or("main")));
  absl::StatusOr<Result> result = [&]() -> absl::StatusOr<Result> {
    WEFT_RETURN_IF_ERROR(dump.write_pass("input", module));
    std::optional<explain::InputFacts> input;
    if (dump.is_on() && dynamic_cast<const ProgramBackend*>(backend) != nullptr)
      input.emplace(*ir::main_function(module));
    const PassRunner passes = dump.runner(options, backend->target());
    WEFT_RETURN_IF_ERROR(passes.run(module, Phase::transform));
    if (dump.is_on() && is_distributed(module)) {
      WEFT_RETURN_IF_ERROR(dump.write("collectives.txt", describe_collectives(module)));
    }
    WEFT_RETURN_IF_ERROR(passes.run(module, Phase::communicate));
    WEFT_ASSIGN_OR_RETURN(Result finished, finish(*backend, dump));
    if (input) explain::show_findings(*ir::main_function(module), *input, options, dump.page());
    return finished;
  }();
  const absl::Status dumped = dump.finish(options, result.status());
  return dumped.ok() || !result.ok() ? std::move(result) : dumped;
}

// A Program holds its own partition. Any other back end is shown only one device's share.
absl::StatusOr<std::shared_ptr<Executable>> compile_on(const Backend& backend,
                                                       mlir::ModuleOp module,
                                                       const Options& options, Dump& dump) {
  WEFT_ASSIGN_OR_RETURN(const Partition partition, partition_of(*ir::main_function(module)));
  WEFT_ASSIGN_OR_RETURN(auto executable, backend.compile(module, options, dump));
  if (partition.devices == 0 || dynamic_cast<const ProgramBackend*>(&backend)) return executable;
  return load_partitioned(
      partition, options, Client::of_process().communicators(),
      [&](const Options&) { return std::static_pointer_cast<LocalExecutable>(executable); });
}

// An executable keeps its constants, and the arena of its last call.
int64_t bytes_of(const Executable& executable) {
  int64_t bytes = executable.stats().temp_bytes;
  if (const Program* program = program_of(executable)) {
    for (const Array& constant : program->constants) bytes += constant.type().byte_size();
  }
  return bytes;
}

absl::StatusOr<std::shared_ptr<Executable>> recompile(const std::string& text,
                                                      const Options& options) {
  Source source(text, "the program's IR");
  WEFT_ASSIGN_OR_RETURN(const auto result, Compiler::of_process().find_or_compile(source, options));
  return result.executable;
}

}  // namespace

absl::StatusOr<mlir::ModuleOp> Source::module() {
  if (is_verified_) return module_;
  if (is_traced_) {
    WEFT_RETURN_IF_ERROR(ir::verify(module_));
  } else {
    if (!context_) context_ = ir::make_context();
    WEFT_ASSIGN_OR_RETURN(parsed_, ir::parse_program(context_.get(), text_, name_));
    module_ = *parsed_;
  }
  is_verified_ = true;
  return module_;
}

const std::string& Source::digest(bool with_locations, const Options& options) {
  std::string& digest = with_locations && is_traced_ ? digest_with_locations_ : digest_;
  if (!digest.empty()) return digest;
  // A file's name reaches compiled code only in the messages about NaNs.
  if (!is_traced_) return digest = digest_of({text_, options.check_nans ? name_ : ""});
  std::string text;
  llvm::raw_string_ostream stream(text);
  module_->print(stream, mlir::OpPrintingFlags().assumeVerified().enableDebugInfo(with_locations));
  return digest = digest_of({text});
}

Compiler& Compiler::of_process() {
  static Compiler& compiler = *new Compiler;
  return compiler;
}

std::shared_ptr<Executable> Compiler::find(Source& source, const Options& options) {
  if (!options.cache) return nullptr;
  const std::string& digest = source.digest(/*with_locations=*/false, options);
  {
    const std::lock_guard lock(mutex_);
    const auto found = llvm::find_if(recent_, [&](const Recent& entry) {
      return entry.digest == digest && entry.options == options;
    });
    if (found != recent_.end()) {
      recent_.splice(recent_.begin(), recent_, found);
      return found->executable;
    }
  }
  const profiler::Span compiling(Activity::compiling);
  const auto key = disk_key(source.digest(/*with_locations=*/true, options), options);
  std::optional<Program> stored =
      key ? DiskCache(DiskCache::folder_for(options)).find(*key) : std::nullopt;
  if (!stored) return nullptr;
  const auto executable = Client::of_process().load(*std::move(stored), options).value_or(nullptr);
  if (executable != nullptr) remember(source, options, executable);
  return executable;
}

absl::StatusOr<Compiler::Result> Compiler::find_or_compile(Source& source, const Options& options) {
  if (std::shared_ptr<Executable> known = find(source, options))
    return Result{known, /*was_cached=*/true};
  WEFT_ASSIGN_OR_RETURN(const mlir::ModuleOp module, source.module());
  WEFT_ASSIGN_OR_RETURN(const auto executable, compile(module, options));
  if (options.cache) {
    // find() took the digests, before the module was changed.
    remember(source, options, executable);
    const auto key = disk_key(source.digest(/*with_locations=*/true, options), options);
    const Program* program = program_of(*executable);
    if (key && program && std::chrono::steady_clock::now() - source.made_ >= kLeastTimeToStore) {
      DiskCache(DiskCache::folder_for(options)).insert(*key, *program);
    }
  }
  return Result{executable, /*was_cached=*/false};
}

void Compiler::remember(Source& source, const Options& options,
                        std::shared_ptr<Executable> executable) {
  constexpr size_t kMaxEntries = 256;
  if (bytes_of(*executable) > max_bytes_) return;
  const std::lock_guard lock(mutex_);
  bytes_ += bytes_of(*executable);
  recent_.push_front(
      {source.digest(/*with_locations=*/false, options), options, std::move(executable)});
  while (recent_.size() > kMaxEntries || bytes_ > max_bytes_) {
    bytes_ -= bytes_of(*recent_.back().executable);
    recent_.pop_back();
  }
}

absl::StatusOr<std::shared_ptr<Executable>> compile(mlir::ModuleOp module, const Options& options) {
  return compile_with<std::shared_ptr<Executable>>(
      module, options, [&](const Backend& backend, Dump& dump) {
        return compile_on(backend, module, options, dump);
      });
}

absl::StatusOr<StoredEntry> compile_entry(mlir::ModuleOp module, const Options& options) {
  constexpr int kObjectsInAFile = 8;
  const auto generate = [&](const Backend& backend, Dump& dump) -> absl::StatusOr<Program> {
    const auto* generator = dynamic_cast<const ProgramBackend*>(&backend);
    if (generator != nullptr) return generator->generate(module, options, kObjectsInAFile, dump);
    return invalid("--runtime=", options.runtime, " makes no code that a file could hold");
  };
  std::string text = ir::to_text(module, /*with_locations=*/true);
  WEFT_ASSIGN_OR_RETURN(Program program, compile_with<Program>(module, options, generate));
  StoredEntry entry = StoredEntry::of(std::move(program));
  entry.ir = std::move(text);
  entry.flags = code_flags(options);
  return entry;
}

}  // namespace weft

const weft::Recompiler weft_recompiler{weft::recompile};
