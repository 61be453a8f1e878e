// An element of a tiny dtype is kept as its bits in a u8, and computed in a wider type.

#pragma once

#include "weft/ir/expr.h"

namespace weft {

// f32, i8 or u8 for a tiny dtype. Any other is its own.
DType working_dtype(DType dtype);

// From the bits of `dtype` to its working dtype.
ir::Expr decode_tiny(ir::Expr bits, DType dtype);
// Converts from any real dtype that is not tiny.
ir::Expr encode_tiny(ir::Expr x, DType dtype);

// An elementwise op, an iota or a dot whose tiny operands are given as bits, as its result is.
mlir::Value compute_tiny(ir::Builder& b, mlir::Operation* op, mlir::ValueRange operands);

}  // namespace weft
