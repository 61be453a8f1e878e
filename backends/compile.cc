#include "weft/backends/compile.h"

#include "weft/backends/backend.h"
#include "weft/ir/parse.h"
#include "weft/passes/passes.h"
#include "weft/runtime/optimizations.h"
#include "weft/runtime/profiler.h"
#include "weft/runtime/status.h"

namespace weft {

absl::StatusOr<std::shared_ptr<Executable>> compile(mlir::ModuleOp module, const Options& options) {
  std::vector<std::string> transforms = {"inline", "differentiate", "batch"};
  if (options.matmul_precision != "highest") transforms.emplace_back("round-matmuls");
  if (options.check_nans) transforms.insert(transforms.end(), {"lower-scan", "check-nans"});
  WEFT_RETURN_IF_ERROR(validate_options(options));
  profiler::start_if_asked(options);
  const profiler::Span compiling(Activity::compiling);
  WEFT_ASSIGN_OR_RETURN(const Backend* backend, find_backend(options.runtime));
  WEFT_RETURN_IF_ERROR(ir::main_function(module).status());
  WEFT_ASSIGN_OR_RETURN(Dump dump,
                        Dump::create(options.dump_to, module.getName().value_or("main")));
  if (dump.is_on()) {
    WEFT_RETURN_IF_ERROR(dump.write("input.mlir", ir::to_text(module, /*with_locations=*/true)));
  }
  WEFT_RETURN_IF_ERROR(run_passes(module, transforms, options, &dump));
  return backend->compile(module, options, dump);
}

}  // namespace weft
