#include "weft/models/loader.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <stop_token>
#include <utility>

#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/thread.h"
#include "weft/runtime/profile.h"

namespace weft::detail {

class Prefetcher::Impl {
 public:
  Impl(std::function<std::any(int64_t)> make, const LoaderOptions& options)
      : make_(std::move(make)), options_(options), index_(options.start) {
    if (options.prefetch <= 0) return;
    // If the system refuses a thread, next() makes each batch.
    absl::StatusOr<Thread> thread = Thread::start([this] { fill(stop_.get_token()); });
    if (thread.ok()) thread_.emplace(*std::move(thread));
  }
  ~Impl() { stop_.request_stop(); }

  // A child of fork lacks the thread, which may have been anywhere. So it neither uses nor destroys
  // its parent's Impl, and makes another.
  static std::shared_ptr<Impl> create(std::function<std::any(int64_t)> make,
                                      const LoaderOptions& options) {
    const auto destroy = [](Impl* impl) {
      if (!impl->is_inherited()) delete impl;
    };
    return {new Impl(std::move(make), options), destroy};
  }
  bool is_inherited() const { return fork_depth_ != fork_depth(); }
  std::shared_ptr<Impl> create_for_the_rest() const {
    LoaderOptions rest = options_;
    rest.start = taken_all_ ? rest.stop : rest.start + taken_;
    return create(make_, rest);
  }

  std::any next() {
    const WaitingForData waiting;
    std::unique_lock lock(mutex_);
    if (!thread_ && !ended_) add(make_one());
    changed_.wait(lock, [&] { return ended_ || !ready_.empty(); });
    if (ready_.empty()) return {};
    Result result = std::move(ready_.front());
    ready_.pop_front();
    ++taken_;
    taken_all_ = !result.batch.has_value();
    changed_.notify_all();
    if (result.error) std::rethrow_exception(result.error);
    return std::move(result.batch);
  }

 private:
  struct Result {
    std::any batch;
    std::exception_ptr error;
  };

  Result make_one() {
    try {
      return {.batch = index_ < options_.stop ? make_(index_++) : std::any()};
    } catch (...) {
      return {.error = std::current_exception()};
    }
  }

  void add(Result result) {
    ended_ = !result.batch.has_value();
    ready_.push_back(std::move(result));
    changed_.notify_all();
  }

  void fill(const std::stop_token& stop) {
    std::unique_lock lock(mutex_);
    while (!ended_) {
      changed_.wait(lock, stop, [&] { return std::ssize(ready_) < options_.prefetch; });
      if (stop.stop_requested()) return;
      lock.unlock();
      Result result = make_one();
      lock.lock();
      add(std::move(result));
    }
  }

  const std::function<std::any(int64_t)> make_;
  const LoaderOptions options_;
  const int fork_depth_ = fork_depth();
  int64_t index_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Result> ready_;
  int64_t taken_ = 0;
  bool ended_ = false, taken_all_ = false;
  std::stop_source stop_;
  std::optional<Thread> thread_;  // Last, so that it is joined before the rest is destroyed.
};

Prefetcher::Prefetcher(std::function<std::any(int64_t)> make, const LoaderOptions& options)
    : impl_(Impl::create(std::move(make), options)) {}

std::any Prefetcher::next() {
  if (impl_->is_inherited()) impl_ = impl_->create_for_the_rest();
  return impl_->next();
}

}  // namespace weft::detail
