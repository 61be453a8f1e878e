#pragma once

#include "weft/ir/builder.h"

namespace weft {

// An elementwise op with a complex operand or result, in terms of real numbers. `parts` has the
// real and the imaginary part of each complex operand in turn, and so does what it returns.
ir::Values expand_complex(ir::Builder& b, mlir::Operation* op, mlir::ValueRange parts);

}  // namespace weft
