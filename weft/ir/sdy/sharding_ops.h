// The ops and attributes of sharding_ops.td.

#pragma once

#include "weft/ir/builder.h"

// clang-format off
#include "weft/ir/sdy_dialect.h.inc"
#define GET_ATTRDEF_CLASSES
#include "weft/ir/sdy_attributes.h.inc"
#define GET_OP_CLASSES
#include "weft/ir/sharding_ops.h.inc"
// clang-format on

namespace weft::sdy {

inline constexpr int64_t kMaxDevices = 1 << 16;

// Makes each function stand alone: shardings hold their meshes rather than name them, and those of
// arguments, results and ops become constraints. What says nothing is dropped.
mlir::LogicalResult resolve_shardings(mlir::ModuleOp module);

// Here a negative `dim` means that every device has the whole tensor.
mlir::Value constrain(ir::Builder& b, mlir::Value x, int64_t devices, int dim);

// Takes `body`, which ends in stablehlo.return. What that uses from above becomes further operands.
ManualComputationOp build_manual(ir::Builder& b, int64_t devices, mlir::ValueRange inputs,
                                 llvm::ArrayRef<int> in_dims, llvm::ArrayRef<int> out_dims,
                                 mlir::Region& body);

}  // namespace weft::sdy
