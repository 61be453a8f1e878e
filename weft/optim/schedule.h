// Learning rates. A schedule is traced into the training step as a function of the step count, so
// a rate that changes never recompiles anything.

#pragma once

#include <functional>

#include "weft/core/tensor.h"

namespace weft::optim {

class Schedule {
 public:
  Schedule(double constant) : rate_([constant](const Tensor&) { return Tensor(constant); }) {}
  // `rate` maps the number of updates made so far, an i32 scalar, to a float scalar.
  template <typename F>
    requires std::is_invocable_r_v<Tensor, const F&, const Tensor&>
  Schedule(F rate) : rate_(std::move(rate)) {}

  Tensor operator()(const Tensor& step) const { return rate_(step); }

 private:
  std::function<Tensor(const Tensor&)> rate_;
};

// Half a cosine from `start` down to `end`, which it keeps after `length` steps.
Schedule cosine_decay(double start, Exact<int64_t> length, double end = 0);

// Rises in `length` equal parts to the first rate of `then`, and follows `then` from there.
Schedule warmup(Exact<int64_t> length, Schedule then);

}  // namespace weft::optim
