#include "weft/ir/custom_call_ops.h"

#include "weft/ir/import.h"
#include "weft/ir/types.h"

namespace weft::stablehlo {
namespace {

mlir::ParseResult parseTarget(mlir::OpAsmParser& parser, mlir::StringAttr& name) {
  return parser.parseSymbolName(name);
}

void printTarget(mlir::OpAsmPrinter& printer, mlir::Operation*, mlir::StringAttr name) {
  printer.printSymbolName(name);
}

bool says_nothing(mlir::Attribute config) {
  if (auto text = llvm::dyn_cast_if_present<mlir::StringAttr>(config)) return text.empty();
  auto dictionary = llvm::dyn_cast_if_present<mlir::DictionaryAttr>(config);
  return !config || (dictionary && dictionary.empty());
}

// A layout lists the dimensions from the fastest to the slowest.
bool is_row_major(mlir::Attribute layout) {
  auto order = llvm::dyn_cast<mlir::DenseIntElementsAttr>(layout);
  if (!order) return false;
  int64_t expected = order.size();
  return llvm::all_of(order, [&](const llvm::APInt& dimension) { return dimension == --expected; });
}

}  // namespace

mlir::ResultRange call_kernel(mlir::ImplicitLocOpBuilder& builder, llvm::StringRef name,
                              mlir::ValueRange inputs, mlir::TypeRange results) {
  const mlir::NamedAttribute target("call_target_name", builder.getStringAttr(name));
  return CustomCallOp::create(builder, results, inputs, llvm::ArrayRef(target)).getResults();
}

mlir::LogicalResult CustomCallOp::verify() {
  if (ir::is_builtin_call(getCallTargetName())) return mlir::success();  // Its rule checks it.
  if (getHasSideEffect().value_or(false) || getNumResults() == 0) {
    return emitOpError("has a side effect, but a kernel may only fill its results");
  }
  if (!says_nothing(getBackendConfigAttr()) ||
      !says_nothing((*this)->getAttr("mhlo.backend_config"))) {
    return emitOpError("has attributes, which a kernel does not get; pass them as operands");
  }
  for (mlir::ArrayAttr layouts : {getOperandLayoutsAttr(), getResultLayoutsAttr()}) {
    if (layouts && !llvm::all_of(layouts, is_row_major)) {
      return emitOpError("asks for a layout other than row-major");
    }
  }
  return mlir::success();
}

}  // namespace weft::stablehlo

#define GET_OP_CLASSES
#include "weft/ir/custom_call_ops.cc.inc"

namespace weft::ir {

void add_custom_call_ops(mlir::Dialect& dialect) {
  mlir::RegisteredOperationName::insert<stablehlo::CustomCallOp>(dialect);
}

}  // namespace weft::ir
