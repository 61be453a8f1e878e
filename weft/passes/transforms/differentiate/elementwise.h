#pragma once

#include "weft/ir/builder.h"

namespace weft {

// `seed` times the partial derivative of an elementwise op by one operand. The Jacobian is
// diagonal, so this serves both modes. Null if the table lacks it.
mlir::Value scale_by_partial(ir::Builder& builder, mlir::Operation* op, unsigned operand,
                             mlir::Value seed);
bool has_partials(mlir::Operation* op);

}  // namespace weft
