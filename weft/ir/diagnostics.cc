#include "weft/ir/diagnostics.h"

#include "absl/strings/str_join.h"

#include "weft/ir/location.h"

namespace weft::ir {

Diagnostics::Diagnostics(mlir::MLIRContext* context)
    : handler_(context, [this](mlir::Diagnostic& diagnostic) {
        if (diagnostic.getSeverity() != mlir::DiagnosticSeverity::Error) return;
        const std::string source = origin_of(diagnostic.getLocation()).source();
        errors_.push_back(source + (source.empty() ? "" : ": ") + diagnostic.str());
      }) {}

absl::Status Diagnostics::status(mlir::LogicalResult result) const {
  if (succeeded(result)) return absl::OkStatus();
  if (errors_.empty()) return absl::InternalError("the compiler failed without a message");
  return absl::InvalidArgumentError(absl::StrJoin(errors_, "\n"));
}

}  // namespace weft::ir
