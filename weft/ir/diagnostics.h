#pragma once

#include <string>
#include <vector>

#include "absl/status/status.h"
#include "mlir/IR/Diagnostics.h"

namespace weft::ir {

// While it lives, collects the errors that are emitted in a context.
//
//   Diagnostics diagnostics(context);
//   return diagnostics.status(passes.run(module));
class Diagnostics {
 public:
  explicit Diagnostics(mlir::MLIRContext* context);

  // OK if `result` is; otherwise a line "file:line: message" for each error.
  absl::Status status(mlir::LogicalResult result) const;

 private:
  std::vector<std::string> errors_;
  mlir::ScopedDiagnosticHandler handler_;
};

}  // namespace weft::ir
