// Programs as text.

#pragma once

#include <string>

#include "absl/status/statusor.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OwningOpRef.h"

namespace weft::ir {

using OwningModule = mlir::OwningOpRef<mlir::ModuleOp>;

// A verified module, from text in any encoding that decode_text takes. `name` stands for the text
// in errors and in the locations that it lacks.
absl::StatusOr<OwningModule> parse_program(mlir::MLIRContext* context, llvm::StringRef bytes,
                                           llvm::StringRef name = "<text>");
absl::StatusOr<OwningModule> parse_program_file(mlir::MLIRContext* context,
                                                const std::string& path);

// Checks every op, and that the module holds only functions of tensors, which do not recurse.
absl::Status verify(mlir::ModuleOp module);

absl::StatusOr<mlir::func::FuncOp> main_function(mlir::ModuleOp module);

// The function that a call or a composite names; null for other ops.
mlir::FlatSymbolRefAttr callee_of(mlir::Operation* op);

// Text that parses to the same IR.
std::string to_text(mlir::Operation* op, bool with_locations = false);

}  // namespace weft::ir
