#include "weft/runtime/gpu/step_timer.h"

#include "weft/runtime/base/status.h"

namespace weft::gpu {
namespace {

// Bounds the events that a long loop holds.
constexpr size_t kMaxPendingLaunches = 512;
constexpr std::string_view kDoing = "running a profiled program";

}  // namespace

absl::Status StepTimer::time(int step, absl::FunctionRef<absl::Status()> enqueue) {
  if (steps_.size() == kMaxPendingLaunches) WEFT_RETURN_IF_ERROR(collect());
  WEFT_RETURN_IF_ERROR(record_event());
  WEFT_RETURN_IF_ERROR(enqueue());
  WEFT_RETURN_IF_ERROR(record_event());
  steps_.push_back(step);
  return absl::OkStatus();
}

absl::Status StepTimer::record_event() {
  if (recorded_ == events_.size()) {
    WEFT_ASSIGN_OR_RETURN(cuda::Owned<cuda::Event> event, gpu_.create_event());
    events_.push_back(std::move(event));
  }
  const cuda::Driver& driver = gpu_.driver();
  return driver.check(driver.event_record(events_[recorded_++].get(), gpu_.stream()), kDoing);
}

absl::Status StepTimer::collect() {
  // The last event ties the GPU's clock to the host's.
  WEFT_RETURN_IF_ERROR(record_event());
  WEFT_RETURN_IF_ERROR(gpu_.wait());
  const int64_t now = profiler::now();
  const cuda::Driver& driver = gpu_.driver();
  const auto nanoseconds = [&](size_t from, size_t to) -> absl::StatusOr<int64_t> {
    float milliseconds = 0;
    WEFT_RETURN_IF_ERROR(driver.check(
        driver.event_elapsed_time(&milliseconds, events_[from].get(), events_[to].get()), kDoing));
    return static_cast<int64_t>(milliseconds * 1e6);
  };
  for (size_t i = 0; i < steps_.size(); ++i) {
    WEFT_ASSIGN_OR_RETURN(const int64_t ago, nanoseconds(2 * i, recorded_ - 1));
    WEFT_ASSIGN_OR_RETURN(const int64_t duration, nanoseconds(2 * i, 2 * i + 1));
    times_[steps_[i]].add(now - ago, now - ago + duration);
  }
  steps_.clear();
  recorded_ = 0;
  return absl::OkStatus();
}

}  // namespace weft::gpu
