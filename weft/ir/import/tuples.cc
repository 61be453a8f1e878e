#include "weft/ir/import/tuples.h"

#include "mlir/IR/Verifier.h"

#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/ir/type_splitter.h"

namespace weft::ir {
namespace {

using mlir::Operation;
using mlir::TupleType;
using mlir::func::FuncOp;

// With type aliases, a short text can name a tuple of any size.
constexpr int64_t kMaxTupleElements = 1 << 16;

bool is_within_limit(mlir::Type type, int64_t& room) {
  const auto tuple = dyn_cast<TupleType>(type);
  return --room >= 0 && (!tuple || llvm::all_of(tuple, [&](mlir::Type element) {
    return is_within_limit(element, room);
  }));
}

std::optional<TypeSplitter::Types> leaf_types(mlir::Type type) {
  auto tuple = dyn_cast<TupleType>(type);
  if (!tuple) return std::nullopt;
  TypeSplitter::Types leaves;
  tuple.getFlattenedTypes(leaves);
  return leaves;
}

llvm::SmallVector<mlir::Type> types_in(Operation* op) {
  llvm::SmallVector<mlir::Type> types(op->getResultTypes());
  for (mlir::Region& region : op->getRegions()) {
    for (mlir::Block& block : region) llvm::append_range(types, block.getArgumentTypes());
  }
  if (auto function = dyn_cast<FuncOp>(op); function && function.getFunctionTypeAttr()) {
    llvm::append_range(types, llvm::concat<const mlir::Type>(function.getArgumentTypes(),
                                                             function.getResultTypes()));
  }
  return types;
}

mlir::LogicalResult flatten(const TypeSplitter& splitter, Operation* op) {
  if (isa<stablehlo::TupleOp, stablehlo::GetTupleElementOp>(op)) {
    if (failed(mlir::verify(op))) return mlir::failure();
    const Values all = TypeSplitter::parts_of(op->getOperands());
    const TypeSplitter::Types wanted = splitter.part_types(op->getResultTypes());
    mlir::ValueRange parts = all;
    if (auto get = dyn_cast<stablehlo::GetTupleElementOp>(op)) {
      const size_t skipped =
          splitter.part_types(get.getOperand().getType().getTypes().take_front(get.getIndex()))
              .size();
      parts = parts.drop_front(std::min(skipped, parts.size())).take_front(wanted.size());
    }
    if (!llvm::equal(parts.getTypes(), wanted))
      return op->emitOpError("has a result that does not suit its operands");
    splitter.replace(op, parts);
  } else if (auto function = dyn_cast<FuncOp>(op); function && function.getFunctionTypeAttr()) {
    function.setType(mlir::FunctionType::get(op->getContext(),
                                             splitter.part_types(function.getArgumentTypes()),
                                             splitter.part_types(function.getResultTypes())));
    function.removeArgAttrsAttr();
    function.removeResAttrsAttr();
    splitter.widen(op);
  } else if (isa<stablehlo::CaseOp, stablehlo::CompositeOp, stablehlo::CustomCallOp,
                 stablehlo::IfOp, stablehlo::OptimizationBarrierOp, stablehlo::ReturnOp,
                 stablehlo::WhileOp, mlir::func::CallOp, mlir::func::ReturnOp>(op)) {
    splitter.widen(op);
  }
  return mlir::success();
}

}  // namespace

mlir::LogicalResult flatten_tuples(mlir::ModuleOp module) {
  llvm::SmallVector<Operation*> ops;
  const mlir::WalkResult result =
      module.walk<mlir::WalkOrder::PreOrder>([&](Operation* op) -> mlir::WalkResult {
        if (isa<mlir::UnrealizedConversionCastOp>(op))
          return op->emitOpError("is not one that weft supports");
        const llvm::SmallVector<mlir::Type> types = types_in(op);
        for (const mlir::Type type : types) {
          if (int64_t room = kMaxTupleElements; !is_within_limit(type, room)) {
            return op->emitOpError("has a tuple of more than ") << kMaxTupleElements << " elements";
          }
        }
        if (llvm::any_of(types, llvm::IsaPred<TupleType>) ||
            llvm::any_of(op->getOperandTypes(), llvm::IsaPred<TupleType>)) {
          ops.push_back(op);
        }
        return mlir::WalkResult::advance();
      });
  if (result.wasInterrupted()) return mlir::failure();
  const TypeSplitter splitter(leaf_types);
  for (Operation* op : ops) {
    if (failed(flatten(splitter, op))) return mlir::failure();
  }
  return ops.empty() ? mlir::success() : TypeSplitter::finish(module);
}

}  // namespace weft::ir
