// Weights in 8 bits. Dequantize them inside jit: matmuls and lookups then read the bytes, and no
// floats are stored.

#pragma once

#include "weft/core/tree.h"

namespace weft::nn {

// Each block of 32 along the last axis has a scale. If 32 does not divide that axis, it is one
// block.
struct Quantized {
  Tensor values;  // i8, in the weight's shape.
  Tensor scales;  // bf16, with the blocks as the last axis.
  WEFT_FIELDS(values, scales);
};

Quantized quantize(const Operand& weight);
Tensor dequantize(const Quantized& weight,
                  SourceLocation where = SourceLocation::current());  // f32

}  // namespace weft::nn
