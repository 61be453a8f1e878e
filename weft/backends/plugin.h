// Passes and back ends from outside. They see the graph IR through MLIR's generic interface, where
// an op is its StableHLO name, operands and attributes. docs/extending.md has examples.

#pragma once

#include <vector>

#include "mlir/IR/BuiltinOps.h"

#include "weft/runtime/custom_kernel.h"
#include "weft/runtime/options.h"

namespace weft::plugin {

// Fails after emitting a diagnostic. Nothing may be thrown through MLIR's functions, such as walk.
using PassFunction = mlir::LogicalResult(mlir::ModuleOp module, const Options& options);

// The pass then runs on every program, once calls, derivatives and vmaps are resolved and before
// the back end, and `weft opt` knows it. Throws if the name is taken.
void add_pass(const std::string& name, const std::string& summary, PassFunction* pass);

// Gives what runs @main of a verified module, which is its own to change. What it gives must not
// refer to the module. It refuses a program by throwing.
using Compiler = std::function<Function(mlir::ModuleOp module, const Options& options)>;

// --runtime=NAME then selects it. Throws if the name is taken.
void add_backend(const std::string& name, Compiler compiler);

// For a back end that wants weft's passes, such as "expand" and "simplify". Throws if one fails.
void run_passes(mlir::ModuleOp module, const std::vector<std::string>& names,
                const Options& options);

}  // namespace weft::plugin
