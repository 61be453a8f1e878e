// Transcendental functions for kernels. The common ones are inlined polynomials: minimax fits of
// relative error in f32, and Taylor series in f64. The others call libm lane by lane.
// docs/stablehlo.md has their errors.

#pragma once

#include "weft/backends/emit/code_builder.h"

namespace weft {

// `name` is libm's for the f64 function. Fits the element emitter's MathLibrary.
mlir::Value emit_vector_math(CodeBuilder& b, llvm::StringRef name, mlir::ValueRange arguments);

}  // namespace weft
