#include "weft/backends/compile.h"

#include "weft/backends/backend.h"
#include "weft/backends/cache_entry.h"
#include "weft/ir/context.h"
#include "weft/ir/parse.h"
#include "weft/passes/distribute/distribute.h"
#include "weft/passes/passes.h"
#include "weft/runtime/distributed/partitioned.h"
#include "weft/runtime/fork.h"
#include "weft/runtime/load.h"
#include "weft/runtime/optimizations.h"
#include "weft/runtime/plugins.h"
#include "weft/runtime/profiler.h"
#include "weft/runtime/status.h"

namespace weft {
namespace {

// Resolves the transforms, and then calls `finish` with the back end and the dump.
template <typename Result, typename Finish>
absl::StatusOr<Result> compile_with(mlir::ModuleOp module, const Options& options, Finish finish) {
  std::vector<std::string> transforms = {"inline", "differentiate", "batch", "round-matmuls"};
  if (options.check_nans) transforms.insert(transforms.end(), {"lower-scan", "check-nans"});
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
    WEFT_RETURN_IF_ERROR(run_passes(module, transforms, options, &dump));
    WEFT_RETURN_IF_ERROR(run_passes(module, registered_passes(), options, &dump));
    WEFT_RETURN_IF_ERROR(distribute(module, options, dump));
    return finish(*backend, dump);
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
  return load_partitioned(partition, options, [&](const Options&) { return executable; });
}

absl::StatusOr<std::shared_ptr<Executable>> compile_text(const std::string& text,
                                                         const Options& options) {
  const CacheEntry cached(text, options);
  if (std::shared_ptr<Executable> executable = cached.load()) return executable;
  const auto context = ir::make_context();
  WEFT_ASSIGN_OR_RETURN(const ir::OwningModule module,
                        ir::parse_program(context.get(), text, "the program's IR"));
  WEFT_ASSIGN_OR_RETURN(auto executable, compile(*module, options));
  cached.store(*executable);
  return executable;
}

}  // namespace

absl::StatusOr<std::shared_ptr<Executable>> compile(mlir::ModuleOp module, const Options& options) {
  return compile_with<std::shared_ptr<Executable>>(
      module, options, [&](const Backend& backend, Dump& dump) {
        return compile_on(backend, module, options, dump);
      });
}

absl::StatusOr<StoredEntry> compile_entry(mlir::ModuleOp module, const Options& options) {
  const auto generate = [&](const Backend& backend, Dump& dump) -> absl::StatusOr<Program> {
    const auto* generator = dynamic_cast<const ProgramBackend*>(&backend);
    if (generator != nullptr) return generator->generate(module, options, dump);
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

const weft::Recompiler weft_recompiler{weft::compile_text};
