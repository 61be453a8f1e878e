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

// The dimensions of the i-th of `tensors`, from the slowest in memory to the fastest.
mlir::FailureOr<ir::Dims> memory_order(CustomCallOp op, mlir::ArrayAttr layouts,
                                       mlir::ValueRange tensors, size_t i) {
  const ir::Dims row_major = ir::dim_range(0, ir::rank_of(tensors[i]));
  if (!layouts) return row_major;
  const auto layout = layouts.size() == tensors.size()
                          ? llvm::dyn_cast<mlir::DenseIntElementsAttr>(layouts[i])
                          : nullptr;
  ir::Dims order;
  if (layout && layout.size() <= row_major.size()) {
    for (const llvm::APInt& d : layout) order.insert(order.begin(), d.getLimitedValue());
  }
  // A token has no dimension as it is written.
  if (ir::element_count(tensors[i]) == 0) return row_major;
  if (!std::ranges::is_permutation(order, row_major))
    return op.emitOpError("needs a layout for each tensor, that lists each dimension once");
  return order;
}

}  // namespace

mlir::ResultRange call_kernel(mlir::ImplicitLocOpBuilder& builder, llvm::StringRef name,
                              mlir::ValueRange inputs, mlir::TypeRange results) {
  const mlir::NamedAttribute target("call_target_name", builder.getStringAttr(name));
  return CustomCallOp::create(builder, results, inputs, llvm::ArrayRef(target)).getResults();
}

mlir::FailureOr<ir::Values> without_layouts(ir::Builder& b, CustomCallOp op) {
  using namespace ir;
  Values inputs, results;
  for (auto [i, x] : llvm::enumerate(op.getInputs())) {
    const auto order = memory_order(op, op.getOperandLayoutsAttr(), op.getInputs(), i);
    if (failed(order)) return mlir::failure();
    inputs.push_back(b.transpose(x, *order));
  }
  auto call = llvm::cast<CustomCallOp>(b.clone(*op));
  call->setOperands(inputs);
  call.removeOperandLayoutsAttr();
  call.removeResultLayoutsAttr();
  for (auto [i, y] : llvm::enumerate(call.getResults())) {
    const auto order = memory_order(op, op.getResultLayoutsAttr(), op.getResults(), i);
    if (failed(order)) return mlir::failure();
    y.setType(type_of(y).clone(pick(shape_of(y), *order)));
    results.push_back(b.transpose(y, invert_permutation(*order)));
  }
  return results;
}

// That it reads memory keeps it a step of its own: it is not run needlessly, and a loop around it
// does not become one kernel. Without a side effect, it goes if nothing uses its results.
void CustomCallOp::getEffects(llvm::SmallVectorImpl<mlir::MemoryEffects::EffectInstance>& effects) {
  effects.emplace_back(mlir::MemoryEffects::Read::get());
  if (getHasSideEffect()) effects.emplace_back(mlir::MemoryEffects::Write::get());
}

Step::Call CustomCallOp::describe() {
  Step::Call call{.name = getCallTargetName().str(),
                  .types = ir::declared_types(*this),
                  .has_effect = getHasSideEffect()};
  for (mlir::Attribute config : {getBackendConfigAttr(), (*this)->getAttr(kJaxConfigAttribute)}) {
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
