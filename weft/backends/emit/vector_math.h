// Transcendental functions for kernels, as inlined polynomials: minimax fits or Taylor series. Only
// a lane with an extreme argument calls libm.
// docs/stablehlo.md has their errors.

#pragma once

#include "weft/backends/emit/code_builder.h"

namespace weft {

// `name` is libm's for the f64 function. Fits the element emitter's MathLibrary.
mlir::Value emit_vector_math(CodeBuilder& b, llvm::StringRef name, mlir::ValueRange arguments);

}  // namespace weft
