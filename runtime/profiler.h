#ifndef WEFT_RUNTIME_PROFILER_H_
#define WEFT_RUNTIME_PROFILER_H_

#include <atomic>
#include <chrono>
#include <cstdint>
#include <deque>
#include <mutex>
#include <string>

namespace weft {

// What the compiler knows of one launch.
struct KernelInfo {
  std::string name;    // Launches of equal kernels have the same.
  std::string result;  // The type of its largest result.
  std::string scope;
  bool backward = false;
  int64_t flops = 0;
  int64_t bytes = 0;  // Of its operands and results.
};

// Sums the time of the programs that were loaded with Options::profile, and prints a report to
// standard error when the process ends. Other programs never reach it.
class Profiler {
 public:
  struct Counter {
    KernelInfo info;
    std::atomic<int64_t> calls{0};
    std::atomic<int64_t> nanoseconds{0};
  };

  class Timer {
   public:
    explicit Timer(Counter& counter) : counter_(counter) {}
    ~Timer() {
      counter_.nanoseconds += (std::chrono::steady_clock::now() - start_).count();
      ++counter_.calls;
    }

   private:
    Counter& counter_;
    std::chrono::steady_clock::time_point start_ = std::chrono::steady_clock::now();
  };

  static Profiler& global();

  Counter& counter_for(const KernelInfo& info);
  std::string report() const;

 private:
  mutable std::mutex mutex_;
  std::deque<Counter> counters_;
};

}  // namespace weft

#endif  // WEFT_RUNTIME_PROFILER_H_
