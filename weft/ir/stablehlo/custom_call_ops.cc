#include "weft/ir/stablehlo/custom_call_ops.h"

#include "llvm/Support/FormatVariadic.h"

#include "weft/ir/types.h"

namespace weft::stablehlo {
namespace {

mlir::ParseResult parseTarget(mlir::OpAsmParser& parser, mlir::StringAttr& name) {
  return parser.parseSymbolName(name);
}

void printTarget(mlir::OpAsmPrinter& printer, mlir::Operation*, mlir::StringAttr name) {
  printer.printSymbolName(name);
}

// What is neither an integer nor a string is passed as its text.
Step::Call::Attribute to_call_attribute(mlir::Attribute value) {
  if (auto text = llvm::dyn_cast<mlir::StringAttr>(value)) return text.str();
  auto integer = llvm::dyn_cast<mlir::IntegerAttr>(value);
  if (!integer) return llvm::formatv("{0}", value).str();
  const bool is_unsigned = integer.getType().isUnsignedInteger() || integer.getType().isInteger(1);
  const llvm::APInt bits = integer.getValue();
  return (is_unsigned ? bits.zextOrTrunc(64) : bits.sextOrTrunc(64)).getSExtValue();
}

}  // namespace

mlir::ResultRange call_kernel(mlir::ImplicitLocOpBuilder& builder, llvm::StringRef name,
                              mlir::ValueRange inputs, mlir::TypeRange results) {
  const mlir::NamedAttribute target("call_target_name", builder.getStringAttr(name));
  return CustomCallOp::create(builder, results, inputs, llvm::ArrayRef(target)).getResults();
}

// That it reads memory keeps it a step of its own: it is not run needlessly, and a loop around it
// does not become one kernel. Without a side effect, it goes if nothing uses its results.
void CustomCallOp::getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>& effects) {
  effects.emplace_back(mlir::MemoryEffects::Read::get());
  if (getHasSideEffect()) effects.emplace_back(mlir::MemoryEffects::Write::get());
}

Step::Call CustomCallOp::describe() {
  Step::Call call{.name = getCallTargetName().str(), .has_effect = getHasSideEffect()};
  for (mlir::Value value : getOperands()) call.types.push_back(ir::array_type_of(value));
  for (mlir::Value value : getResults()) call.types.push_back(ir::array_type_of(value));
  for (mlir::Attribute config : {getBackendConfigAttr(), (*this)->getAttr("mhlo.backend_config")}) {
    if (auto text = llvm::dyn_cast_if_present<mlir::StringAttr>(config); text && !text.empty()) {
      call.attributes["backend_config"] = text.str();
    } else if (auto entries = llvm::dyn_cast_if_present<mlir::DictionaryAttr>(config)) {
      for (const mlir::NamedAttribute entry : entries)
        call.attributes[entry.getName().str()] = to_call_attribute(entry.getValue());
    }
  }
  return call;
}

std::optional<unsigned> CustomCallOp::aliased_operand(unsigned result) {
  if (!getOutputOperandAliases()) return std::nullopt;
  for (auto alias : getOutputOperandAliasesAttr().getAsRange<OutputOperandAliasAttr>()) {
    if (alias.result() == result) return alias.getOperandIndex();
  }
  return std::nullopt;
}

mlir::LogicalResult CustomCallOp::verify() {
  llvm::SmallDenseSet<int64_t> operands, results;
  for (mlir::Attribute each :
       getOutputOperandAliases().value_or(mlir::ArrayAttr::get(getContext(), {}))) {
    const auto alias = llvm::dyn_cast<OutputOperandAliasAttr>(each);
    if (!alias || alias.result() >= getNumResults() ||
        alias.getOperandIndex() >= getNumOperands() ||
        !operands.insert(alias.getOperandIndex()).second ||
        !results.insert(alias.result()).second ||
        getResult(alias.result()).getType() != getOperand(alias.getOperandIndex()).getType()) {
      return emitOpError("may alias only a result and an operand of one type, once each");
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
