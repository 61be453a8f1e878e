// What JAX writes that is only another spelling of ops which weft has. It is rewritten as a program
// is read, so it runs everywhere, and has derivatives and batching, with no rule of its own.

#pragma once

#include <string>

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"

namespace weft::ir {

// Whether import_ops rewrites the custom calls of this target.
bool is_builtin_call(llvm::StringRef target);

// Rewrites those calls, the layouts of others, tokens, CHLO's composites, chlo.scan,
// collective_reduce, and replica groups that name a mesh's axes. Takes a module that is parsed but
// not verified, and leaves one. Fails after emitting a diagnostic.
mlir::LogicalResult import_ops(mlir::ModuleOp module);

// If JAX made arguments of arrays that the function closes over: how to export their values, to be
// appended to a complaint about arguments. Otherwise empty.
std::string advice_on_constants(mlir::func::FuncOp main);

}  // namespace weft::ir
