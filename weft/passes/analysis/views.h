// Views: ops that compute nothing, and only say where in their first operand an element is. Inside
// a kernel they are address arithmetic.

#pragma once

#include "weft/ir/shapes.h"
#include "weft/passes/analysis/index_expr.h"

namespace weft {

using ir::element_count;
using ir::is_elementwise;
using ir::product;
using ir::shape_of;

int64_t byte_size(mlir::Value tensor);

// reshape, transpose, broadcast_in_dim, slice, dynamic_slice, reverse and windows.
bool is_view(mlir::Operation* op);
// cholesky, weft.lu and triangular_solve, which kernels compute for small matrices.
bool is_solver(mlir::Operation* op);
// while and case: what is left of control flow by the time that kernels are formed.
bool is_control_flow(mlir::Operation* op);
// If `tensor` is a constant whose elements are all equal: that constant. Otherwise null.
mlir::SplatElementsAttr splat_of(mlir::Value tensor);
// The value whose memory `tensor` shares.
mlir::Value strip_reshapes(mlir::Value tensor);

void erase_dead_ops(mlir::Block& block);

// Where a view's element at `index` is. For dynamic_slice, the caller adds the start.
Index operand_index(IndexSpace& space, mlir::Operation* view, const Index& index);

}  // namespace weft
