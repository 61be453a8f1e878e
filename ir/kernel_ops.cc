#include "weft/ir/kernel_ops.h"

#include "weft/ir/types.h"

#define GET_OP_CLASSES
#include "weft/ir/kernel_ops.cc.inc"

namespace weft::ir {

void add_kernel_ops(WeftDialect& dialect) { dialect.add_ops<FusionOp>(); }

mlir::LogicalResult FusionOp::verifyRegions() {
  if (getBody().getArgumentTypes() != getOperandTypes() ||
      !isa<stablehlo::ReturnOp>(getBody().front().back()) ||
      returned_by(getBody()).getTypes() != getResultTypes()) {
    return emitOpError("needs a body that takes its operands' types and returns its results'");
  }
  return mlir::success();
}

}  // namespace weft::ir
