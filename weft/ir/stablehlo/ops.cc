#include "weft/ir/ops.h"

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/IR/DialectImplementation.h"

#include "weft/ir/stablehlo/syntax.h"
#include "weft/ir/types.h"

// clang-format off
#include "weft/ir/chlo_dialect.cc.inc"
#include "weft/ir/stablehlo_dialect.cc.inc"
#include "weft/ir/weft_dialect.cc.inc"
#include "weft/ir/stablehlo_enums.cc.inc"
#define GET_ATTRDEF_CLASSES
#include "weft/ir/stablehlo_attributes.cc.inc"
#define GET_OP_CLASSES
#include "weft/ir/stablehlo_ops.cc.inc"
#define GET_OP_CLASSES
#include "weft/ir/chlo_ops.cc.inc"
#define GET_OP_CLASSES
#include "weft/ir/weft_ops.cc.inc"
// clang-format on

namespace weft::stablehlo {

void StablehloDialect::initialize() {
  allowUnknownOperations();
  addAttributes<
#define GET_ATTRDEF_LIST
#include "weft/ir/stablehlo_attributes.cc.inc"  // NOLINT(readability-duplicate-include)
      >();
  addOperations<
#define GET_OP_LIST
#include "weft/ir/stablehlo_ops.cc.inc"
      >();
}

// An attribute that weft has no use for, such as result_accuracy, is kept as text.
mlir::Attribute StablehloDialect::parseAttribute(mlir::DialectAsmParser& parser,
                                                 mlir::Type type) const {
  llvm::StringRef mnemonic;
  mlir::Attribute attribute;
  if (generatedAttributeParser(parser, &mnemonic, type, attribute).has_value()) return attribute;
  mlir::Builder& builder = parser.getBuilder();
  return mlir::OpaqueAttr::get(builder.getStringAttr(getNamespace()), parser.getFullSymbolSpec(),
                               builder.getNoneType());
}

void StablehloDialect::printAttribute(mlir::Attribute attribute,
                                      mlir::DialectAsmPrinter& printer) const {
  (void)generatedAttributePrinter(attribute, printer);
}

// Effects keep their order without tokens, so a token is an empty tensor, as JAX passes it.
mlir::Type StablehloDialect::parseType(mlir::DialectAsmParser& parser) const {
  if (parser.parseKeyword("token")) return nullptr;
  return ir::tensor_type(parser.getContext(), boolean, {0});
}

mlir::Operation* StablehloDialect::materializeConstant(mlir::OpBuilder& builder,
                                                       mlir::Attribute value, mlir::Type type,
                                                       mlir::Location location) {
  auto elements = llvm::dyn_cast<mlir::DenseElementsAttr>(value);
  if (!elements || elements.getType() != type) return nullptr;
  return ConstantOp::create(builder, location, elements);
}

mlir::OpFoldResult ConstantOp::fold(FoldAdaptor) { return getValue(); }

int64_t SortOp::axis() {
  return getDimension() + (getDimension() < 0 ? ir::rank_of(getOperand(0)) : 0);
}

}  // namespace weft::stablehlo

void weft::chlo::ChloDialect::initialize() {
  allowUnknownOperations();
  addOperations<
#define GET_OP_LIST
#include "weft/ir/chlo_ops.cc.inc"
      >();
}

namespace weft::ir {

void WeftDialect::initialize() {
  addOperations<
#define GET_OP_LIST
#include "weft/ir/weft_ops.cc.inc"
      >();
}

bool is_elementwise(mlir::Operation* op) {
  if (auto bitcast = llvm::dyn_cast<stablehlo::BitcastConvertOp>(op)) {
    return rank_of(bitcast.getOperand()) == rank_of(bitcast);
  }
  return op->hasTrait<Elementwise>();
}

}  // namespace weft::ir
