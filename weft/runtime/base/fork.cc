#include "weft/runtime/base/fork.h"

#include <pthread.h>

#include <atomic>

namespace weft {
namespace {

// Counts the threads that have guards, and says whether a fork waits for them. Others may join
// until the last has left, since it may be waiting for one of them.
constexpr int kForking = 1, kOneThread = 2;
constinit std::atomic<int> state = 0;
// Every call of a program locks a mutex, which is too often for a call of __tls_get_addr.
[[gnu::tls_model("initial-exec")]] thread_local int own_guards = 0;

constinit std::mutex one_fork_at_a_time;
constinit int depth = 0;

void count_in() {
  for (int seen = 0; !state.compare_exchange_weak(seen, seen + kOneThread);) {
    if (seen != kForking) continue;
    state.wait(kForking);
    seen = 0;
  }
}

void count_out() {
  if ((state -= kOneThread) == kForking) state.notify_all();
}

void before_fork() {
  if (own_guards > 0) count_out();
  one_fork_at_a_time.lock();
  for (int seen = state |= kForking; seen != kForking; seen = state) state.wait(seen);
}

void after_fork() {
  state = own_guards > 0 ? kOneThread : 0;
  state.notify_all();
  one_fork_at_a_time.unlock();
}

void after_fork_in_child() {
  ++depth;
  after_fork();
}

[[maybe_unused]] const int kRegistered =
    pthread_atfork(before_fork, after_fork, after_fork_in_child);

}  // namespace

int fork_depth() { return depth; }

void ForkGuard::enter() {
  if (own_guards++ == 0) count_in();
}

void ForkGuard::leave() {
  if (--own_guards == 0) count_out();
}

}  // namespace weft
