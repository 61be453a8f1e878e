#include "weft/models/quantize.h"

#include "weft/core/ops.h"
#include "weft/models/internal/refuse.h"

namespace weft::nn {
namespace {

constexpr int64_t kBlock = 32;

Tensor in_blocks(const Tensor& x, int64_t blocks) {
  Shape shape = x.shape();
  shape.back() /= blocks;
  shape.insert(shape.end() - 1, blocks);
  return astype(reshape(x, shape), f32);
}

}  // namespace

Quantized quantize(const Operand& weight) {
  const CallSite site("quantize", weight.where());
  const Tensor w = weight.value();
  if (!is_float(w.dtype()) || w.rank() == 0 || w.dim(-1) == 0)
    refuse("expected rows of floats, not ", type_string(w));
  const Tensor blocks = in_blocks(w, w.dim(-1) % kBlock == 0 ? w.dim(-1) / kBlock : 1);
  // Rounding takes at most 1 / 256 from a scale, so no value rounds past 127.
  const Tensor scales = astype(max(abs(blocks), -1) / 127, bf16);
  const Tensor inverse = expand_dims(where(scales == 0, 0, 1 / astype(scales, f32)), -1);
  return {reshape(astype(round(blocks * inverse), i8), w.shape()), scales};
}

Tensor dequantize(const Quantized& weight, SourceLocation where) {
  const CallSite site("dequantize", where);
  const Tensor scales = expand_dims(astype(weight.scales, f32), -1);
  return reshape(in_blocks(weight.values, std::max<int64_t>(weight.scales.dim(-1), 1)) * scales,
                 weight.values.shape());
}

}  // namespace weft::nn
