#pragma once

#include <pthread.h>

#include <functional>
#include <optional>
#include <utility>

#include "absl/status/statusor.h"

namespace weft {

// Like std::jthread, but a limit on the process is an error to handle, and a child of fork, which
// lacks the thread, does not wait for it.
class Thread {
 public:
  // Also fails if the thread would leave little address space. `main` must not throw.
  static absl::StatusOr<Thread> start(std::function<void()> main);
  // One that is never joined.
  static absl::Status start_detached(std::function<void()> main);

  Thread(Thread&& other) noexcept
      : handle_(std::exchange(other.handle_, {})), fork_depth_(other.fork_depth_) {}
  ~Thread();

 private:
  explicit Thread(pthread_t handle);

  std::optional<pthread_t> handle_;
  int fork_depth_;
};

}  // namespace weft
