#include "weft/runtime/gpu/watchdog.h"

#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/base/thread.h"

namespace weft::gpu {
namespace {

struct Watchdogs {
  Mutex mutex;
  std::vector<Watchdog*> all;
};

Watchdogs& watchdogs() {
  static auto& kennel = *new Watchdogs;
  return kennel;
}

}  // namespace

absl::StatusOr<Watchdog*> Watchdog::create(Gpu& gpu, std::function<void()> abort) {
  WEFT_ASSIGN_OR_RETURN(auto finished, gpu.create_event(cuda::kEventDisableTiming));
  const std::lock_guard lock(watchdogs().mutex);
  std::unique_ptr<Watchdog> watchdog(new Watchdog(gpu));
  watchdog->finished_ = std::move(finished);
  const auto main = [self = watchdog.get(), abort = std::move(abort)] {
    self->gpu_.driver().context_push(self->gpu_.context());
    self->watch();
    abort();
  };
  WEFT_RETURN_IF_ERROR(Thread::start_detached(main));
  return watchdogs().all.emplace_back(watchdog.release());
}

void Watchdog::begin_call(int timeout_seconds) {
  const std::lock_guard lock(mutex_);
  const std::optional<Clock::time_point> before = std::exchange(deadline_, {});
  if (timeout_seconds > 0) deadline_ = Clock::now() + std::chrono::seconds(timeout_seconds);
  timeout_seconds_ = timeout_seconds;
  is_in_call_ = true;
  if (!before || deadline_ < before) changed_.notify_one();
}

void Watchdog::end_call() {
  gpu_.driver().event_record(finished_.get(), gpu_.stream());
  const std::lock_guard lock(mutex_);
  is_in_call_ = false;
}

void Watchdog::fail_all(const absl::Status& cause) {
  const std::lock_guard lock(watchdogs().mutex);
  for (Watchdog* watchdog : watchdogs().all) {
    watchdog->gpu_.fail(cause);
    const std::lock_guard own(watchdog->mutex_);
    watchdog->changed_.notify_one();
  }
}

// Returns once the GPU has failed.
void Watchdog::watch() {
  for (std::unique_lock lock(mutex_); gpu_.failure().ok();) {
    if (!deadline_) {
      changed_.wait(lock);
    } else if (const Clock::time_point deadline = *deadline_; Clock::now() < deadline) {
      changed_.wait_until(lock, deadline);
    } else if (is_in_call_ ||
               gpu_.driver().event_query(finished_.get()) == cuda::Result::not_ready) {
      gpu_.fail(absl::DeadlineExceededError(
          absl::StrCat("the GPU has not finished a program with collectives in ", timeout_seconds_,
                       " s: another rank has stalled, or --rank_timeout is too short")));
    } else {
      deadline_.reset();
    }
  }
}

}  // namespace weft::gpu
