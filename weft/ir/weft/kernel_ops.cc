#include "weft/ir/weft/kernel_ops.h"

#include "mlir/IR/SymbolTable.h"

#include "weft/ir/types.h"

#define GET_OP_CLASSES
#include "weft/ir/kernel_ops.cc.inc"

namespace weft::ir {
namespace {

mlir::LogicalResult verify_body(mlir::Operation* op) {
  mlir::Region& body = op->getRegion(0);
  if (body.getArgumentTypes() != op->getOperandTypes() ||
      !isa<stablehlo::ReturnOp>(body.front().back()) ||
      returned_by(body).getTypes() != op->getResultTypes()) {
    return op->emitOpError("needs a body that takes its operands' types and returns its results'");
  }
  return mlir::success();
}

}  // namespace

void add_kernel_ops(WeftDialect& dialect) {
  dialect.add_ops<AttentionOp, AttentionGradientOp, FusionOp, LanesOp>();
}

mlir::LogicalResult AttentionOp::verifyRegions() { return verify_body(*this); }
mlir::LogicalResult AttentionGradientOp::verifyRegions() { return verify_body(*this); }
mlir::LogicalResult FusionOp::verifyRegions() { return verify_body(*this); }

mlir::func::FuncOp LanesOp::function() {
  return mlir::SymbolTable::lookupNearestSymbolFrom<mlir::func::FuncOp>(*this, getCalleeAttr());
}

int64_t LanesOp::count() { return shape_of(getMapped()[0])[0]; }

mlir::LogicalResult LanesOp::verify() {
  mlir::func::FuncOp callee = function();
  if (!callee || getMapped().empty() || rank_of(getMapped()[0]) == 0) {
    return emitOpError("needs a function, and a tensor to map it over");
  }
  const auto stacks = [&](mlir::Type stack, mlir::Type slice) {
    const auto type = cast<mlir::RankedTensorType>(stack);
    return type.getRank() > 0 && type.getDimSize(0) == count() &&
           type.clone(type.getShape().drop_front()) == slice;
  };
  const llvm::ArrayRef<mlir::Type> inputs = callee.getArgumentTypes();
  if (inputs.size() != getNumOperands() ||
      !llvm::equal(getShared().getTypes(), inputs.take_back(getShared().size())) ||
      !llvm::equal(getMapped().getTypes(), inputs.drop_back(getShared().size()), stacks) ||
      !llvm::equal(getResultTypes(), callee.getResultTypes(), stacks)) {
    return emitOpError("does not match the type of ") << getCalleeAttr();
  }
  // So that no function can reach itself through one.
  const auto calls = [](mlir::Operation* op) {
    return isa<mlir::func::CallOp, stablehlo::CompositeOp, LanesOp>(op)
               ? mlir::WalkResult::interrupt()
               : mlir::WalkResult::advance();
  };
  return callee.walk(calls).wasInterrupted() ? emitOpError("needs a function that calls no other")
                                             : mlir::success();
}

}  // namespace weft::ir
