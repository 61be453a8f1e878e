#pragma once

#include "weft/passes/expand/expand.h"
#include "weft/runtime/program/collective.h"

namespace weft {

// How the runtime reduces `dtype` as `body` does, if it can.
std::optional<Collective::Reduction> reduction_of(mlir::Region& body, DType dtype);

// `size` slices along `dim`, from `start` or from as far on as fits.
mlir::Value slice_from(ir::Builder& b, mlir::Value x, int64_t dim, mlir::Value start, int64_t size);

}  // namespace weft
