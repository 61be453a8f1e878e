// A GPU waits for ever in a collective that another rank never reaches, and its host with it. This
// thread ends the wait.

#pragma once

#include <chrono>
#include <condition_variable>
#include <optional>

#include "weft/runtime/gpu/gpu.h"

namespace weft::gpu {

// It lives as long as the process. Its calls need the GPU's turn.
class Watchdog {
 public:
  // When a call is late, or at fail_all(), the GPU fails for good, and then `abort` runs on the
  // watchdog's thread. It may never return, as NCCL's does not while a graph holds a collective.
  static absl::StatusOr<Watchdog*> create(Gpu& gpu, std::function<void()> abort);

  // The GPU must have finished within this time, unless another call begins. Zero is for ever.
  void begin_call(int timeout_seconds);
  void end_call();
  static void fail_all(const absl::Status& cause);

 private:
  using Clock = std::chrono::steady_clock;

  explicit Watchdog(Gpu& gpu) : gpu_(gpu) {}
  void watch();

  Gpu& gpu_;
  cuda::Owned<cuda::Event> finished_;  // Follows the last call that has ended.

  std::mutex mutex_;
  std::condition_variable changed_;
  std::optional<Clock::time_point> deadline_;
  int timeout_seconds_ = 0;
  bool is_in_call_ = false;
};

}  // namespace weft::gpu
