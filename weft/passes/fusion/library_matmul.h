// What a GPU's matmul library can do in one call: read each operand with strides, in f16, bf16 or
// i8 if that is how it is stored, add a bias and a residual, and round the result.

#pragma once

#include <array>

#include "weft/passes/analysis/access.h"
#include "weft/runtime/program/matmul.h"

namespace weft {

// Drops the rounding that the library does itself, and gives `dot` conversions of its own from
// narrow operands, so that no other reader makes them stored in f32.
void prepare_for_library(stablehlo::DotGeneralOp dot);

struct LibraryOperand {
  mlir::Value source;  // What must be in memory.
  Matmul::Operand layout;
};

// Follows each operand's views for as long as the library can. The sources have one dtype.
std::array<LibraryOperand, 2> library_operands(stablehlo::DotGeneralOp dot);

// Whether `op` rounds a library's product to the type of its operands.
bool narrows_library_result(mlir::Operation* op);

// What must be in memory for the library to do that rounding: its result, after a bias and a
// residual if they follow, and those two.
llvm::SmallVector<mlir::Value> stored_around(mlir::Operation* narrowing);

struct Epilogue {
  mlir::Value bias, residual;  // Either may be null.
};

// If the library can compute `root` along with `dot`, which nothing else reads.
std::optional<Epilogue> match_epilogue(mlir::Operation* root, stablehlo::DotGeneralOp dot,
                                       IsInlined is_inlined);

}  // namespace weft
