// A matmul whose operands are views that cuBLASLt cannot read, as a convolution's patches are.

#pragma once

#include "weft/backends/gpu/matrix_tiles.h"

namespace weft::gpu {

// The first stage is the matmul, and any other its epilogue.
TiledPlan plan_tiled_matmul(ir::FusionOp fusion, const Options& options);

}  // namespace weft::gpu
