#ifndef WEFT_RUNTIME_THREAD_POOL_H_
#define WEFT_RUNTIME_THREAD_POOL_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <vector>

#include "absl/functional/function_ref.h"

#include "weft/runtime/memory.h"
#include "weft/runtime/thread.h"

namespace weft {

// The cores that this process may run on, or its part of those that it shares with other ranks.
int available_cores();
void limit_cores(int cores);

// Shares a range of tasks between the calling thread and some workers. Workers spin briefly after a
// job, because the next kernel is microseconds away, and then sleep. They start with the first job
// that needs them, in a child of fork too. If the system refuses some, the rest do their shares.
class ThreadPool {
 public:
  using Job = absl::FunctionRef<void(int64_t begin, int64_t end, int thread)>;

  // `threads` counts the caller, so a pool of one starts none.
  explicit ThreadPool(int threads);
  ~ThreadPool();

  // The process's pool of this size for one of its devices; 0 is one thread for each core.
  static ThreadPool& shared(int threads, int device = 0);

  int size() const { return size_; }

  // Runs `job` over [0, tasks), and returns once all of it is done. `thread` is below size(), and
  // no two parts of the job that run at once have the same one. If the pool is serving another
  // caller, this one works alone.
  void run(int64_t tasks, Job job);

 private:
  // Processes go by their fork_depth(), so that what a parent left does not count in its child.
  static constexpr int kNoProcess = -1;

  // Each thread starts on its own part of the range, which is likely to be in its cache from the
  // kernel before, and then helps the others.
  struct alignas(kAlignment) Share {
    std::atomic<int> unclaimed{0};
  };

  void start_workers();
  void serve(int thread);
  void drain(int thread);

  const int size_;
  std::unique_ptr<Share[]> shares_;
  std::vector<Thread> workers_;
  int started_in_ = kNoProcess;

  // Written before any chunk can be claimed, and read only by a thread that holds one.
  alignas(kAlignment) const Job* job_ = nullptr;
  int64_t tasks_ = 0;
  int chunks_per_share_ = 0;
  std::atomic<uint32_t> generation_{0};
  std::atomic<bool> stopping_{false};

  alignas(kAlignment) std::atomic<int> unfinished_{0};
  std::atomic<int> busy_in_{kNoProcess};
};

}  // namespace weft

#endif  // WEFT_RUNTIME_THREAD_POOL_H_
