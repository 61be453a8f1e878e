// Back ends: from graph IR to an executable. --runtime picks one by name.

#pragma once

#include <memory>
#include <string>
#include <vector>

#include "mlir/IR/BuiltinOps.h"

#include "weft/passes/debug/dump.h"
#include "weft/runtime/options.h"
#include "weft/runtime/program/executable.h"
#include "weft/runtime/program/program.h"

namespace weft {

class Backend {
 public:
  virtual ~Backend() = default;

  virtual Target target() const { return {}; }

  // Compiles @main. The module is verified, its transforms are resolved, and it is the back end's
  // to change. The executable must not refer to it, or to its context.
  virtual absl::StatusOr<std::shared_ptr<Executable>> compile(mlir::ModuleOp module,
                                                              const Options& options,
                                                              Dump& dump) const = 0;
};

// A back end whose work is a Program, which can be cached and saved.
class ProgramBackend : public Backend {
 public:
  // For Options::target, which this machine need not be able to run. The code comes in at most
  // `objects` parts, which cores compile side by side.
  virtual absl::StatusOr<Program> generate(mlir::ModuleOp module, const Options& options,
                                           int objects, Dump& dump) const = 0;

  // Generates the program, and loads it.
  absl::StatusOr<std::shared_ptr<Executable>> compile(mlir::ModuleOp module, const Options& options,
                                                      Dump& dump) const override;
};

// Fails if the name is taken.
absl::Status register_backend(const std::string& name, std::unique_ptr<Backend> backend);
absl::StatusOr<const Backend*> find_backend(const std::string& name);
std::vector<std::string> backend_names();

}  // namespace weft
