#include "weft/optim/schedule.h"

#include <numbers>

#include "weft/core/ops.h"

namespace weft::optim {

Schedule cosine_decay(double start, Exact<int64_t> length, double end) {
  const int64_t steps = length;
  if (steps < 1) throw Error("cosine_decay: steps must be positive, not " + std::to_string(steps));
  return [=](const Tensor& step) {
    const Tensor angle = astype(minimum(step, steps), f32) * (std::numbers::pi / steps);
    return end + (start - end) / 2 * (1 + cos(angle));
  };
}

Schedule warmup(Exact<int64_t> length, Schedule then) {
  const int64_t steps = length;
  if (steps < 0) throw Error("warmup: steps must be 0 or more, not " + std::to_string(steps));
  if (steps == 0) return then;
  return [steps, then = std::move(then)](const Tensor& step) {
    return astype(minimum(step + 1, steps), f32) / steps * then(maximum(step - steps, 0));
  };
}

}  // namespace weft::optim
