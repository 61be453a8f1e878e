// The op of custom_call_ops.td.

#pragma once

#include "weft/ir/builder.h"
#include "weft/ir/ops.h"
#include "weft/runtime/program/program.h"

#define GET_OP_CLASSES
#include "weft/ir/custom_call_ops.h.inc"

namespace weft::stablehlo {

// JAX gives a call's settings in this attribute, beside StableHLO's own `backend_config`.
inline constexpr llvm::StringLiteral kJaxConfigAttribute = "mhlo.backend_config";

mlir::ResultRange call_kernel(mlir::ImplicitLocOpBuilder& builder, llvm::StringRef name,
                              mlir::ValueRange inputs, mlir::TypeRange results);

// Builds the same call on row-major tensors, between transposes, and gives what stands for its
// results.
mlir::FailureOr<ir::Values> without_layouts(ir::Builder& b, CustomCallOp op);

}  // namespace weft::stablehlo
