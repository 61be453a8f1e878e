// Times launches for the profiler, with an event on either side of each.

#pragma once

#include <vector>

#include "absl/functional/function_ref.h"

#include "weft/runtime/gpu/gpu.h"
#include "weft/runtime/profiler/profiler.h"

namespace weft::gpu {

// For one call, in the GPU's turn.
class StepTimer {
 public:
  StepTimer(Gpu& gpu, int step_count) : gpu_(gpu), times_(step_count) {}

  absl::Status time(int step, absl::FunctionRef<absl::Status()> enqueue);
  // Waits for the launches, and adds them to times().
  absl::Status collect();
  std::span<const StepTimes> times() const { return times_; }

 private:
  absl::Status record_event();

  Gpu& gpu_;
  std::vector<StepTimes> times_;
  std::vector<cuda::Owned<cuda::Event>> events_;
  size_t recorded_ = 0;
  std::vector<int> steps_;  // One for each pair of recorded events.
};

}  // namespace weft::gpu
