#pragma once

#include "weft/ir/builder.h"
#include "weft/ir/weft/transform_ops.h"

namespace weft {

// Forward mode: the tangents of the op's outputs. Each tangent is computed beside its value, so a
// loop carries both and stores nothing.
mlir::FailureOr<ir::Values> push_forward(ir::PushforwardOp op);

}  // namespace weft
