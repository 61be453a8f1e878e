// Normalisations, with PyTorch's definitions. Channels are the last axis.

#pragma once

#include "weft/core/tree.h"
#include "weft/models/initializer.h"

namespace weft::nn {

struct LayerNorm {
  Tensor gain, bias;  // [width]
  WEFT_FIELDS(gain, bias);
};
LayerNorm init_layer_norm(const Initializer& init, Exact<int64_t> width);
Tensor layer_norm(const LayerNorm& layer, const Operand& x, double epsilon = 1e-5);

struct RmsNorm {
  Tensor gain;  // [width]
  WEFT_FIELDS(gain);
};
RmsNorm init_rms_norm(const Initializer& init, Exact<int64_t> width);
Tensor rms_norm(const RmsNorm& layer, const Operand& x, double epsilon = 1e-6);

using GroupNorm = LayerNorm;
GroupNorm init_group_norm(const Initializer& init, Exact<int64_t> channels);
// Normalises each group of channels of each example of x[batch, spatial..., channels].
Tensor group_norm(const GroupNorm& layer, const Operand& x, Exact<int64_t> groups,
                  double epsilon = 1e-5);

using BatchNorm = LayerNorm;
BatchNorm init_batch_norm(const Initializer& init, Exact<int64_t> channels);

// These are no parameters: keep them away from the optimizer.
struct BatchStatistics {
  Tensor mean, variance;  // [channels]
  WEFT_FIELDS(mean, variance);
};
BatchStatistics init_batch_statistics(Exact<int64_t> channels);

struct BatchNormOptions {
  bool training = false;
  double momentum = 0.1;  // The weight of the new batch.
  double epsilon = 1e-5;
};
// Normalises each channel by `running`. In training it uses x's own statistics instead, and moves
// `running` towards them: under grad, pass a copy, and return it beside the loss.
Tensor batch_norm(const BatchNorm& layer, BatchStatistics& running, const Operand& x,
                  const BatchNormOptions& options = {});

}  // namespace weft::nn
