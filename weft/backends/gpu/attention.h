// Attention and its gradient on tensor cores.

#pragma once

#include "weft/backends/gpu/matrix_tiles.h"

namespace weft::gpu {

TiledPlan plan_attention(mlir::Operation* op, const Options& options);

}  // namespace weft::gpu
