#include "weft/models/norms.h"

#include <numeric>

#include "weft/models/internal/operands.h"
#include "weft/models/internal/refuse.h"

namespace weft::nn {
namespace {

Tensor standardize(const Tensor& x, const Axes& axes, double epsilon) {
  const Tensor centred = x - mean(x, axes, /*keepdims=*/true);
  return centred * rsqrt(mean(square(centred), axes, /*keepdims=*/true) + epsilon);
}

void check_channels(const Tensor& x, const Tensor& per_channel) {
  if (x.rank() >= 2 && per_channel.shape() == Shape{x.dim(-1)}) return;
  refuse("expected [batch, spatial..., ", per_channel.size(), "], not ", type_string(x));
}

}  // namespace

LayerNorm init_layer_norm(const Initializer& init, Exact<int64_t> width) {
  return {init({width}, 1, 0), init({width}, 0, 0)};
}

Tensor layer_norm(const LayerNorm& layer, const Operand& input, double epsilon) {
  return in_wide_floats("layer_norm", input, [&](const Tensor& x) {
    return standardize(x, -1, epsilon) * layer.gain + layer.bias;
  });
}

RmsNorm init_rms_norm(const Initializer& init, Exact<int64_t> width) {
  return {init({width}, 1, 0)};
}

Tensor rms_norm(const RmsNorm& layer, const Operand& input, double epsilon) {
  return in_wide_floats("rms_norm", input, [&](const Tensor& x) {
    return x * rsqrt(mean(square(x), -1, /*keepdims=*/true) + epsilon) * layer.gain;
  });
}

GroupNorm init_group_norm(const Initializer& init, Exact<int64_t> channels) {
  return init_layer_norm(init, channels);
}

Tensor group_norm(const GroupNorm& layer, const Operand& input, Exact<int64_t> groups,
                  double epsilon) {
  return in_wide_floats("group_norm", input, [&](const Tensor& x) {
    check_channels(x, layer.gain);
    if (groups < 1 || x.dim(-1) % groups != 0)
      refuse(x.dim(-1), " channels cannot be divided into ", int64_t{groups}, " groups");
    if (x.size() == 0) return x;
    const Tensor grouped = reshape(x, {x.dim(0), -1, groups, x.dim(-1) / groups});
    return reshape(standardize(grouped, {1, 3}, epsilon), x.shape()) * layer.gain + layer.bias;
  });
}

BatchNorm init_batch_norm(const Initializer& init, Exact<int64_t> channels) {
  return init_layer_norm(init, channels);
}

BatchStatistics init_batch_statistics(Exact<int64_t> channels) {
  return {zeros({channels}), ones({channels})};
}

Tensor batch_norm(const BatchNorm& layer, BatchStatistics& running, const Operand& input,
                  const BatchNormOptions& options) {
  return in_wide_floats("batch_norm", input, [&](const Tensor& x) {
    check_channels(x, layer.gain);
    check_channels(x, running.mean);
    BatchStatistics used = running;
    if (options.training) {
      const double count = 1.0 * x.size() / x.dim(-1);
      if (!(count > 1)) refuse("training needs several values in a channel, not ", type_string(x));
      std::vector<int> axes(x.rank() - 1);
      std::iota(axes.begin(), axes.end(), 0);
      used = {mean(x, axes), var(x, axes)};
      const auto moved = [&](const Tensor& old, const Tensor& now) {
        return astype(old + options.momentum * (stop_gradient(now) - old), old.dtype());
      };
      running = tree_map(moved, running,
                         BatchStatistics{used.mean, used.variance * (count / (count - 1))});
    }
    return (x - used.mean) * (rsqrt(widen(used.variance) + options.epsilon) * layer.gain) +
           layer.bias;
  });
}

}  // namespace weft::nn
