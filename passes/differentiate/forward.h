#ifndef WEFT_PASSES_DIFFERENTIATE_FORWARD_H_
#define WEFT_PASSES_DIFFERENTIATE_FORWARD_H_

#include "weft/ir/builder.h"
#include "weft/ir/transform_ops.h"

namespace weft::passes {

// Forward mode: the tangents of the op's outputs. Each tangent is computed beside its value, so a
// loop carries both and stores nothing.
mlir::FailureOr<ir::Values> push_forward(ir::PushforwardOp op);

}  // namespace weft::passes

#endif  // WEFT_PASSES_DIFFERENTIATE_FORWARD_H_
