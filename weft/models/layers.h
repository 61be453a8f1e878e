// Layers: a tree of parameters, a function that makes it, and a function that applies it.
//
// A layer computes in its input's dtype, whatever its parameters have: bf16 activations with f32
// parameters are mixed precision. Normalisation, softmax and the loss always use at least f32.

#pragma once

#include "weft/core/ops.h"
#include "weft/core/tree.h"
#include "weft/models/activations.h"
#include "weft/models/attention.h"
#include "weft/models/initializer.h"
#include "weft/models/losses.h"
#include "weft/models/norms.h"

namespace weft::nn {

struct Linear {
  Tensor w, b;  // [in, out], [out]
  WEFT_FIELDS(w, b);
};
// `stddev` is 1 / sqrt(in) by default.
Linear init_linear(const Initializer& init, Exact<int64_t> in, Exact<int64_t> out,
                   std::optional<double> stddev = {});
Tensor linear(const Linear& layer, const Operand& x);  // [..., in] -> [..., out]

struct LinearWithoutBias {
  Tensor w;  // [in, out]
  WEFT_FIELDS(w);
};
LinearWithoutBias init_linear_without_bias(const Initializer& init, Exact<int64_t> in,
                                           Exact<int64_t> out, std::optional<double> stddev = {});
Tensor linear(const LinearWithoutBias& layer, const Operand& x);

// LoRA's change to a matrix: the product of these two.
struct Adapter {
  Tensor left, right;  // [rows, rank], [rank, columns]
  WEFT_FIELDS(left, right);
};

// A linear layer as PyTorch stores it, so that a file's weights can be used where they lie.
struct Projection {
  Tensor w;  // [out, in]
  std::optional<Tensor> b = {};
  std::optional<Adapter> adapter = {};
  WEFT_FIELDS(w, b, adapter);
};
Tensor project(const Projection& layer, const Operand& x);  // [..., in] -> [..., out]

struct Conv {
  Tensor w;  // [spatial..., in / groups, out]
  std::optional<Tensor> b = {};
  WEFT_FIELDS(w, b);
};
struct ConvLayout {
  int64_t groups = 1;
  bool bias = true;
};
// The deviation is He's, sqrt(2 / inputs of one result).
Conv init_conv(const Initializer& init, const Shape& window, Exact<int64_t> in, Exact<int64_t> out,
               const ConvLayout& layout = {});
// On [batch, spatial..., in], as the ops of these names.
Tensor conv(const Conv& layer, const Operand& x, const ConvOptions& options = {});
Tensor conv_transpose(const Conv& layer, const Operand& x,
                      const ConvTransposeOptions& options = {});

struct Embedding {
  Tensor table;  // [count, width]
  WEFT_FIELDS(table);
};
Embedding init_embedding(const Initializer& init, Exact<int64_t> count, Exact<int64_t> width,
                         double stddev = 0.02);
// [...] -> [..., width]. An id outside [0, count) makes the call throw.
Tensor embed(const Embedding& layer, const Operand& ids);

// Zeroes each element with probability `rate`, and scales the rest up. At rate 0 it needs no key.
Tensor dropout(const Operand& x, double rate, const Tensor& key);

// A decay mask for the optimizers: matrices, kernels and embedding tables, under any name, but no
// biases, class tokens or parameters of a normalisation.
bool is_weight(const std::string& name, const Tensor& parameter);

}  // namespace weft::nn
