// The op of custom_call_ops.td.

#ifndef WEFT_IR_CUSTOM_CALL_OPS_H_
#define WEFT_IR_CUSTOM_CALL_OPS_H_

#include "weft/ir/ops.h"

#define GET_OP_CLASSES
#include "weft/ir/custom_call_ops.h.inc"

namespace weft::stablehlo {

mlir::ResultRange call_kernel(mlir::ImplicitLocOpBuilder& builder, llvm::StringRef name,
                              mlir::ValueRange inputs, mlir::TypeRange results);

}  // namespace weft::stablehlo

#endif  // WEFT_IR_CUSTOM_CALL_OPS_H_
