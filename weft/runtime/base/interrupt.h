// Stops a program that may never end.

#pragma once

#include <atomic>
#include <utility>

#include "absl/status/status.h"

namespace weft {

// While it lives, the loops of the programs that this thread calls end once `flag` is set, and the
// calls fail. A loop that runs within a GPU does not see it.
class InterruptScope {
 public:
  explicit InterruptScope(const std::atomic<bool>& flag) : outer_(std::exchange(flag_, &flag)) {}
  ~InterruptScope() { flag_ = outer_; }
  InterruptScope(const InterruptScope&) = delete;
  InterruptScope& operator=(const InterruptScope&) = delete;

  static const std::atomic<bool>& flag() { return *flag_; }
  static absl::Status status() {
    return flag() ? absl::CancelledError("the program was interrupted") : absl::OkStatus();
  }

 private:
  static constinit inline const std::atomic<bool> kNever = false;
  static constinit inline thread_local const std::atomic<bool>* flag_ = &kNever;
  const std::atomic<bool>* outer_;
};

}  // namespace weft
