#include "weft/runtime/base/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <mutex>

#include "weft/runtime/base/float_mode.h"
#include "weft/runtime/base/spin.h"

namespace weft {
namespace {

// Enough to even out a thread that the system has slowed, and few enough to keep claims cheap.
constexpr int kMaxChunksPerShare = 8;

std::atomic<int> core_limit = CPU_SETSIZE;

}  // namespace

int available_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0
             ? std::min<int>(CPU_COUNT(&cores), core_limit)
             : 1;
}

void limit_cores(int cores) { core_limit = cores; }

ThreadPool::ThreadPool(int threads)
    : size_(std::min(threads > 0 ? threads : available_cores(), kMaxThreads)) {
  for (Slot& slot : slots_) slot.shares = std::make_unique<Share[]>(size_);
}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  workers_.clear();
}

void ThreadPool::run(int64_t tasks, Job job) {
  Slot* const slot = size_ > 1 && tasks > 1 ? take_slot() : nullptr;
  if (slot == nullptr) return job(0, tasks, 0);
  slot->job = &job;
  slot->tasks = tasks;
  slot->chunks_per_share = std::min<int64_t>(kMaxChunksPerShare, (tasks + size_ - 1) / size_);
  slot->unfinished.store(slot->chunks_per_share * size_, std::memory_order_relaxed);
  for (int i = 0; i < size_; ++i) {
    slot->shares[i].unclaimed.store(slot->chunks_per_share, std::memory_order_release);
  }
  ++generation_;
  generation_.notify_all();
  drain(*slot, 0);
  spin_until([&] { return slot->unfinished.load(std::memory_order_acquire) == 0; },
             std::chrono::nanoseconds::max());
  slot->is_taken.store(false, std::memory_order_release);
}

ThreadPool::Slot* ThreadPool::take_slot() {
  if (started_in_.load(std::memory_order_acquire) != fork_depth()) start_workers();
  for (int i = 0; i < kMaxCallers; ++i) {
    if (slots_[i].is_taken.exchange(true, std::memory_order_acquire)) continue;
    for (int used = slots_used_; used <= i;) slots_used_.compare_exchange_weak(used, i + 1);
    return &slots_[i];
  }
  return nullptr;
}

void ThreadPool::start_workers() {
  const std::lock_guard lock(start_mutex_);
  if (started_in_ == fork_depth()) return;
  // A child of fork may find its parent's workers here, and halves of jobs.
  workers_.clear();
  for (Slot& slot : slots_) {
    slot.is_taken = false;
    for (int i = 0; i < size_; ++i) slot.shares[i].unclaimed = 0;
  }
  for (int thread = 1; thread < size_; ++thread) {
    absl::StatusOr<Thread> worker = Thread::start([this, thread] { serve(thread); });
    if (!worker.ok()) break;
    workers_.push_back(*std::move(worker));
  }
  started_in_ = fork_depth();
}

void ThreadPool::serve(int thread) {
  const ScopedFloatMode float_mode;
  for (uint32_t seen = 0; !stopping_;) {
    if (!spin_until([&] { return generation_ != seen; }, kSpinTime)) generation_.wait(seen);
    seen = generation_;
    // Workers start with different callers, so that a long job does not get them all.
    const int used = slots_used_;
    for (int turn = 0; turn < used; ++turn) drain(slots_[(thread + seen + turn) % used], thread);
  }
}

void ThreadPool::drain(Slot& slot, int thread) const {
  for (int turn = 0; turn < size_; ++turn) {
    const int share = (thread + turn) % size_;
    std::atomic<int>& unclaimed = slot.shares[share].unclaimed;
    for (int left = unclaimed.load(std::memory_order_relaxed); left > 0;) {
      if (!unclaimed.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) continue;
      const int64_t chunks = int64_t{slot.chunks_per_share} * size_;
      const int64_t chunk = int64_t{slot.chunks_per_share} * (share + 1) - left;
      const int64_t begin = slot.tasks * chunk / chunks;
      const int64_t end = slot.tasks * (chunk + 1) / chunks;
      if (begin < end) (*slot.job)(begin, end, thread);
      slot.unfinished.fetch_sub(1, std::memory_order_release);
      --left;
    }
  }
}

}  // namespace weft
