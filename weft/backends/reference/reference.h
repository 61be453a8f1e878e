// The oracle: evaluates the graph IR op by op, as it is written. It computes with libm in double,
// and shares no arithmetic with generated code. docs/stablehlo.md states the semantics.

#pragma once

#include <functional>
#include <memory>
#include <span>

#include "absl/status/statusor.h"
#include "mlir/IR/BuiltinOps.h"

#include "weft/backends/backend.h"
#include "weft/runtime/program/executable.h"

namespace weft::reference {

// Sees an op's operands and results each time that it has run. An error ends the call.
using Watcher =
    std::function<absl::Status(std::span<const Array> operands, std::span<const Array> results)>;

// Takes a verified module, and keeps nothing of it. `watch` gives an op's watcher, or null.
absl::StatusOr<std::unique_ptr<Executable>> compile(
    mlir::ModuleOp module, const std::function<Watcher(mlir::Operation*)>& watch = nullptr,
    const Options& options = {});

std::unique_ptr<Backend> make_backend();

}  // namespace weft::reference
