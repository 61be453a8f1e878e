// The ops of collective_ops.td, and their builders.

#pragma once

#include "weft/ir/builder.h"
#include "weft/runtime/program/collective.h"

#define GET_OP_CLASSES
#include "weft/ir/collective_ops.h.inc"

namespace weft::ir {

inline constexpr llvm::StringLiteral kReplicaGroups = "replica_groups";

// Whether it is one of StableHLO's ops that move data between devices.
bool is_collective(mlir::Operation* op);
// Each row lists the devices of a group.
mlir::DenseIntElementsAttr groups_of(mlir::Operation* op);
// How many devices such an op spans. For a permutation, as many as it names.
int64_t group_size(mlir::Operation* op);
int64_t root_of(stablehlo::CollectiveBroadcastOp op);

// With one device, these give the operand.
mlir::Value all_reduce(Builder& b, mlir::Value x, int64_t devices, Combiner combiner);
mlir::Value all_reduce(Builder& b, mlir::Value x, int64_t devices, mlir::Region& reducer);
mlir::Value reduce_scatter(Builder& b, mlir::Value x, int64_t devices, int64_t dim);
mlir::Value all_gather(Builder& b, mlir::Value x, int64_t devices, int64_t dim);
mlir::Value broadcast_from(Builder& b, mlir::Value x, int64_t devices, int64_t root);

// An i32: this device's place in the mesh around it, or else among the ranks.
mlir::Value device_index(Builder& b);

}  // namespace weft::ir
