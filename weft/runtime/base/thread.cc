#include "weft/runtime/base/thread.h"

#include <cstring>
#include <memory>

#include "weft/runtime/base/address_space.h"
#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/status.h"

namespace weft {
namespace {

using Main = std::function<void()>;

// A thread's stack takes 8 MiB, and malloc maps 128 MiB to give it an arena. The rest is left for
// the work.
constexpr int64_t kAddressSpacePerThread = 256 << 20;

void* run_main(void* main) noexcept {
  (*std::unique_ptr<Main>(static_cast<Main*>(main)))();
  return nullptr;
}

}  // namespace

absl::StatusOr<Thread> Thread::start(Main main) {
  WEFT_RETURN_IF_ERROR(require_address_space(kAddressSpacePerThread, "another thread"));
  auto* const given = new Main(std::move(main));
  pthread_t handle;
  const int error = pthread_create(&handle, nullptr, run_main, given);
  if (error == 0) return Thread(handle);
  delete given;
  return absl::ResourceExhaustedError(absl::StrCat("cannot start a thread: ", std::strerror(error),
                                                   " (see ulimit -u, and pids.max)"));
}

absl::Status Thread::start_detached(Main main) {
  WEFT_ASSIGN_OR_RETURN(Thread thread, start(std::move(main)));
  pthread_detach(*std::exchange(thread.handle_, {}));
  return absl::OkStatus();
}

Thread::Thread(pthread_t handle) : handle_(handle), fork_depth_(fork_depth()) {}

Thread::~Thread() {
  if (handle_ && fork_depth_ == fork_depth()) pthread_join(*handle_, nullptr);
}

}  // namespace weft
