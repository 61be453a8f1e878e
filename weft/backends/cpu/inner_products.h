// A matmul with few rows or few columns, whose operands both lie along the depth. Vectors run along
// it too, so nothing is packed, and the large operand is read once, in order.

#pragma once

#include "weft/backends/cpu/matmul_operand.h"

namespace weft {

// The sums of a band from `top` and a strip from `left`: a vector for each row.
Values inner_products(const KernelContext& k, const Blocking& s, const MatmulOperand& rows,
                      const MatmulOperand& columns, mlir::Value top, mlir::Value left);

}  // namespace weft
