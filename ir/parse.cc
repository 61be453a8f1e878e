#include "weft/ir/parse.h"

#include "llvm/Support/MemoryBuffer.h"
#include "mlir/IR/Verifier.h"
#include "mlir/Parser/Parser.h"

#include "weft/ir/diagnostics.h"
#include "weft/runtime/status.h"

namespace weft::ir {

absl::StatusOr<OwningModule> parse_program(mlir::MLIRContext* context, llvm::StringRef text,
                                           llvm::StringRef name) {
  const Diagnostics diagnostics(context);
  const mlir::ParserConfig config(context, /*verifyAfterParse=*/false);
  OwningModule module = mlir::parseSourceString<mlir::ModuleOp>(text.str(), config, name);
  WEFT_RETURN_IF_ERROR(diagnostics.status(mlir::success(bool(module))));
  WEFT_RETURN_IF_ERROR(verify(*module));
  return module;
}

absl::StatusOr<OwningModule> parse_program_file(mlir::MLIRContext* context,
                                                const std::string& path) {
  const auto file = llvm::MemoryBuffer::getFile(path);
  if (!file) return invalid("cannot read ", path, ": ", file.getError().message());
  return parse_program(context, (*file)->getBuffer(), path);
}

absl::Status verify(mlir::ModuleOp module) {
  const Diagnostics diagnostics(module.getContext());
  return diagnostics.status(mlir::verify(module));
}

absl::StatusOr<mlir::func::FuncOp> main_function(mlir::ModuleOp module) {
  auto main = module.lookupSymbol<mlir::func::FuncOp>("main");
  if (!main) return invalid("the program has no function @main");
  return main;
}

std::string to_text(mlir::Operation* op, bool with_locations) {
  std::string text;
  llvm::raw_string_ostream stream(text);
  op->print(stream, mlir::OpPrintingFlags().enableDebugInfo(with_locations));
  return text;
}

}  // namespace weft::ir
