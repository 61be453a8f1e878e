#pragma once

#include "weft/ir/stablehlo/custom_call_ops.h"

namespace weft::ir {

// If `op` is one of JAX's calls of potrf, getrf or trsm: the same as an op, which has a derivative,
// and which a kernel computes if its matrices are small.
std::optional<Values> raise_lapack_call(Builder& b, stablehlo::CustomCallOp op);

}  // namespace weft::ir
