// A child of fork has one thread. It must not find a lock held by another, or wait for one.

#pragma once

#include <mutex>

namespace weft {

// One more in a child than in its parent.
int fork_depth();

// While any thread has one, a fork in another thread waits. They nest, and one does not exclude
// another.
class ForkGuard {
 public:
  ForkGuard() { enter(); }
  ~ForkGuard() { leave(); }
  ForkGuard(const ForkGuard&) = delete;
  ForkGuard& operator=(const ForkGuard&) = delete;

  static void enter();
  static void leave();
};

// A mutex that no other thread holds at a fork.
template <typename Plain>
class ForkSafe {
 public:
  void lock() {
    ForkGuard::enter();
    mutex_.lock();
  }
  void unlock() {
    mutex_.unlock();
    ForkGuard::leave();
  }

 private:
  Plain mutex_;
};

using Mutex = ForkSafe<std::mutex>;
using RecursiveMutex = ForkSafe<std::recursive_mutex>;

}  // namespace weft
