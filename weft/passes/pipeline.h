// The passes, each of which takes graph IR to graph IR, and their order. A pass's own file says
// what it assumes and does.

#pragma once

#include <functional>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"
#include "mlir/IR/BuiltinOps.h"

#include "weft/passes/target.h"
#include "weft/runtime/options.h"

namespace weft {

// These fail after emitting a diagnostic. The second is for a pass that depends on the machine.
using PassFunction = mlir::LogicalResult(mlir::ModuleOp module, const Options& options);
using TargetPassFunction = mlir::LogicalResult(mlir::ModuleOp module, const Options& options,
                                               const Target& target);

struct Pass {
  std::string name;
  std::variant<PassFunction*, TargetPassFunction*> run;
  std::string summary;
};

std::vector<Pass> all_passes();

// Adds a plug-in's pass. Fails if the name is taken.
absl::Status register_pass(const std::string& name, const std::string& summary, PassFunction* run);
std::vector<std::string> registered_passes();

// The stretches of the pipeline, between which a back end or a dump has work of its own.
enum class Phase : uint8_t {
  transform,    // Leaves one device's program, with no call, derivative or vmap.
  communicate,  // Gives its collectives the runtime's form. `reference` runs what this leaves.
  optimize,     // Leaves only the ops that kernels know, with matmuls in their one form.
  form_kernels,
  // These two stand apart, for programs that join a C++ trace or leave one as StableHLO.
  import_graph,
  export_graph,
};

// Verifies the IR after a pass if it has an observer, if the pass is a plug-in's, or if the
// environment has WEFT_VERIFY_PASSES, as the tests' has.
struct PassRunner {
  using Observer =
      std::function<absl::Status(const std::string& pass, mlir::ModuleOp, double milliseconds)>;

  absl::Status run(mlir::ModuleOp module, Phase phase) const;
  // An unknown name is an error.
  absl::Status run(mlir::ModuleOp module, std::span<const std::string> names) const;

  Options options = {};
  Target target = {};
  Observer after_each = nullptr;
};

// On @main: the number of devices, and then a dimension and a size for each argument and result.
inline constexpr llvm::StringLiteral kPartitionAttribute = "weft.partition";

bool has_shardings(mlir::ModuleOp module);
// Whether it has collectives, or is one device's share of a program.
bool is_distributed(mlir::ModuleOp module);

}  // namespace weft
