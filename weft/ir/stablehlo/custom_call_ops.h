// The op of custom_call_ops.td.

#pragma once

#include "weft/ir/ops.h"
#include "weft/runtime/program/program.h"

#define GET_OP_CLASSES
#include "weft/ir/custom_call_ops.h.inc"

namespace weft::stablehlo {

mlir::ResultRange call_kernel(mlir::ImplicitLocOpBuilder& builder, llvm::StringRef name,
                              mlir::ValueRange inputs, mlir::TypeRange results);

}  // namespace weft::stablehlo
