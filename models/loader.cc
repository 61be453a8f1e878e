#include "weft/models/loader.h"

#include <condition_variable>
#include <deque>
#include <mutex>
#include <thread>
#include <utility>

#include "weft/runtime/profile.h"

namespace weft::detail {

class Prefetcher::Impl {
 public:
  Impl(std::function<std::any(int64_t)> make, const LoaderOptions& options)
      : make_(std::move(make)), options_(options), index_(options.start) {
    if (options.prefetch > 0) thread_ = std::jthread([this](std::stop_token stop) { fill(stop); });
  }

  std::any next() {
    const WaitingForData waiting;
    std::unique_lock lock(mutex_);
    if (options_.prefetch <= 0 && !ended_) add(make_one());
    changed_.wait(lock, [&] { return ended_ || !ready_.empty(); });
    if (ready_.empty()) return {};
    Result result = std::move(ready_.front());
    ready_.pop_front();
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
  int64_t index_;

  std::mutex mutex_;
  std::condition_variable_any changed_;
  std::deque<Result> ready_;
  bool ended_ = false;
  std::jthread thread_;  // Last, so that it is joined before the rest is destroyed.
};

Prefetcher::Prefetcher(std::function<std::any(int64_t)> make, const LoaderOptions& options)
    : impl_(std::make_shared<Impl>(std::move(make), options)) {}

std::any Prefetcher::next() { return impl_->next(); }

}  // namespace weft::detail
