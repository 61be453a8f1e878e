#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"

#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/thread.h"

namespace weft {

// The cores that this process may run on, or its part of those that it shares with other ranks.
int available_cores();
void limit_cores(int cores);

// Of a pool, and of the devices of one process, each of which is a thread.
inline constexpr int kMaxThreads = 1024;

// Shares a range of tasks between the calling thread and some workers. Workers spin briefly after a
// job, because the next kernel is microseconds away, and then sleep. They start with the first job
// that needs them, in a child of fork too. If the system refuses some, the rest do their shares.
class ThreadPool {
 public:
  using Job = absl::FunctionRef<void(int64_t begin, int64_t end, int thread)>;

  // `threads` counts the caller, so a pool of one starts none. 0 is one for each core.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  int size() const { return size_; }

  // Runs `job` over [0, tasks), and returns once all of it is done. `thread` is below size(), and
  // no two parts of the job that run at once have the same one. Several threads may call at once,
  // and the workers help them all.
  void run(int64_t tasks, Job job);

 private:
  // Past this many callers at once, the cores are busy anyway, and the next works alone.
  static constexpr int kMaxCallers = 16;

  // Each thread starts on its own part of the range, which is likely to be in its cache from the
  // kernel before, and then helps the others.
  struct alignas(kAlignment) Share {
    std::atomic<int> unclaimed{0};
  };

  // One caller's job.
  struct Slot {
    // Written before any chunk can be claimed, and read only by a thread that holds one.
    alignas(kAlignment) const Job* job = nullptr;
    int64_t tasks = 0;
    int chunks_per_share = 0;
    std::unique_ptr<Share[]> shares;

    alignas(kAlignment) std::atomic<int> unfinished{0};
    std::atomic<bool> is_taken{false};
  };

  Slot* take_slot();
  void start_workers();
  void serve(int thread);
  void drain(Slot& slot, int thread) const;

  const int size_;
  std::array<Slot, kMaxCallers> slots_;

  Mutex start_mutex_;
  std::vector<Thread> workers_;
  std::atomic<int> started_in_ = -1;  // The fork_depth() of the process that has the workers.

  alignas(kAlignment) std::atomic<uint32_t> generation_{0};
  std::atomic<int> slots_used_{1};  // Workers look at no others.
  std::atomic<bool> stopping_{false};
};

}  // namespace weft
