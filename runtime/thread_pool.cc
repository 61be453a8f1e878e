#include "weft/runtime/thread_pool.h"

#include <sched.h>

#include <algorithm>
#include <chrono>
#include <map>
#include <mutex>

#include "weft/runtime/float_mode.h"
#include "weft/runtime/fork.h"
#include "weft/runtime/spin.h"

namespace weft {
namespace {

// Enough to even out a thread that the system has slowed, and few enough to keep claims cheap.
constexpr int kMaxChunksPerShare = 8;
constexpr int kMaxThreads = 1024;

std::atomic<int> core_limit = CPU_SETSIZE;

}  // namespace

int available_cores() {
  cpu_set_t cores;
  return sched_getaffinity(0, sizeof cores, &cores) == 0
             ? std::min<int>(CPU_COUNT(&cores), core_limit)
             : 1;
}

void limit_cores(int cores) { core_limit = cores; }

ThreadPool::ThreadPool(int threads) : size_(threads), shares_(new Share[threads]) {}

ThreadPool::~ThreadPool() {
  stopping_ = true;
  ++generation_;
  generation_.notify_all();
  workers_.clear();
}

ThreadPool& ThreadPool::shared(int threads, int device) {
  static Mutex mutex;
  const std::lock_guard lock(mutex);
  // Never destroyed: a static object's destructor may still run a program.
  static auto& pools = *new std::map<std::pair<int, int>, ThreadPool>;
  threads = std::min(threads > 0 ? threads : available_cores(), kMaxThreads);
  return pools.try_emplace({threads, device}, threads).first->second;
}

void ThreadPool::run(int64_t tasks, Job job) {
  if (size_ == 1 || tasks == 1) return job(0, tasks, 0);
  const int process = fork_depth();
  if (busy_in_.exchange(process, std::memory_order_acquire) == process) return job(0, tasks, 0);
  if (started_in_ != process) start_workers();
  job_ = &job;
  tasks_ = tasks;
  chunks_per_share_ = std::min<int64_t>(kMaxChunksPerShare, (tasks + size_ - 1) / size_);
  unfinished_.store(chunks_per_share_ * size_, std::memory_order_relaxed);
  for (int i = 0; i < size_; ++i) {
    shares_[i].unclaimed.store(chunks_per_share_, std::memory_order_release);
  }
  ++generation_;
  generation_.notify_all();
  drain(0);
  spin_until([&] { return unfinished_.load(std::memory_order_acquire) == 0; },
             std::chrono::nanoseconds::max());
  busy_in_.store(kNoProcess, std::memory_order_release);
}

void ThreadPool::start_workers() {
  const ForkGuard guard;
  started_in_ = fork_depth();
  // A child of fork may find its parent's workers here, and half of a job.
  workers_.clear();
  for (int i = 0; i < size_; ++i) shares_[i].unclaimed = 0;
  for (int thread = 1; thread < size_; ++thread) {
    absl::StatusOr<Thread> worker = Thread::start([this, thread] { serve(thread); });
    if (!worker.ok()) return;
    workers_.push_back(*std::move(worker));
  }
}

void ThreadPool::serve(int thread) {
  const ScopedFloatMode float_mode;
  for (uint32_t seen = 0; !stopping_; drain(thread)) {
    if (!spin_until([&] { return generation_ != seen; }, kSpinTime)) generation_.wait(seen);
    seen = generation_;
  }
}

void ThreadPool::drain(int thread) {
  for (int turn = 0; turn < size_; ++turn) {
    const int share = (thread + turn) % size_;
    std::atomic<int>& unclaimed = shares_[share].unclaimed;
    for (int left = unclaimed.load(std::memory_order_relaxed); left > 0;) {
      if (!unclaimed.compare_exchange_weak(left, left - 1, std::memory_order_acquire)) continue;
      const int64_t chunks = int64_t{chunks_per_share_} * size_;
      const int64_t chunk = int64_t{chunks_per_share_} * (share + 1) - left;
      const int64_t begin = tasks_ * chunk / chunks;
      const int64_t end = tasks_ * (chunk + 1) / chunks;
      if (begin < end) (*job_)(begin, end, thread);
      unfinished_.fetch_sub(1, std::memory_order_release);
      --left;
    }
  }
}

}  // namespace weft
