// The ops of the graph IR. They are defined in the .td files beside this one.

#pragma once

#include "mlir/Bytecode/BytecodeOpInterface.h"
#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/Builders.h"
#include "mlir/IR/BuiltinOps.h"
#include "mlir/IR/OpImplementation.h"
#include "mlir/Interfaces/SideEffectInterfaces.h"

namespace weft::ir {

mlir::LogicalResult verify_elementwise(mlir::Operation* op);
// Finds only the types of the op's results.
mlir::ParseResult parse_unknown_op(mlir::OpAsmParser& parser, mlir::OperationState& state);

// Each element of the result depends only on the operands' elements at the same index. The operands
// have the result's shape, except that select's predicate and clamp's bounds may be scalars.
template <typename Op>
struct Elementwise : mlir::OpTrait::TraitBase<Op, Elementwise> {
  static mlir::LogicalResult verifyTrait(mlir::Operation* op) { return verify_elementwise(op); }
};

// Whether `op` has that trait, or is a bitcast_convert between types of one width.
bool is_elementwise(mlir::Operation* op);

// What the one block of `region` returns.
inline mlir::OperandRange returned_by(mlir::Region& region) {
  return region.front().back().getOperands();
}

}  // namespace weft::ir

// clang-format off
#include "weft/ir/chlo_dialect.h.inc"
#include "weft/ir/stablehlo_dialect.h.inc"
#include "weft/ir/weft_dialect.h.inc"
#include "weft/ir/stablehlo_enums.h.inc"
#define GET_ATTRDEF_CLASSES
#include "weft/ir/stablehlo_attributes.h.inc"
#define GET_OP_CLASSES
#include "weft/ir/stablehlo_ops.h.inc"
#define GET_OP_CLASSES
#include "weft/ir/chlo_ops.h.inc"
#define GET_OP_CLASSES
#include "weft/ir/weft_ops.h.inc"
// clang-format on
