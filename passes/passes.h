// The passes, each of which takes graph IR to graph IR. The file of the same name says what each
// assumes and does.

#ifndef WEFT_PASSES_PASSES_H_
#define WEFT_PASSES_PASSES_H_

#include <span>
#include <string>
#include <vector>

#include "mlir/IR/BuiltinOps.h"

#include "weft/passes/dump.h"
#include "weft/runtime/options.h"

namespace weft {

// Fails after emitting a diagnostic.
using PassFunction = mlir::LogicalResult(mlir::ModuleOp module, const Options& options);

struct Pass {
  const char* name;
  PassFunction* run;
  const char* summary;
};

std::vector<Pass> all_passes();

// Adds a plug-in's pass. Fails if the name is taken.
absl::Status register_pass(const std::string& name, const std::string& summary, PassFunction* run);
std::vector<std::string> registered_passes();

// Dumps the IR after each pass, and verifies it if there is a dump or the pass is a plug-in's. An
// unknown name is an error.
absl::Status run_passes(mlir::ModuleOp module, std::span<const std::string> names,
                        const Options& options, Dump* dump = nullptr);

}  // namespace weft

#endif  // WEFT_PASSES_PASSES_H_
