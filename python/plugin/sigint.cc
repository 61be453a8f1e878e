#include "python/plugin/sigint.h"

#include <semaphore.h>
#include <unistd.h>

#include <csignal>
#include <mutex>
#include <thread>

#include "python/plugin/host.h"

#include "weft/runtime/base/thread.h"

namespace weft::pjrt {
namespace {

// A call that ends within this time keeps its results, as on JAX's own back ends.
constexpr auto kGrace = std::chrono::milliseconds(200);

struct sigaction pythons_action;
sem_t signals;
std::atomic<bool> stops = false;
std::mutex mutex;
std::atomic<uint64_t> running_call = 0;  // Numbered from 1.
uint64_t calls = 0;

void on_sigint(int signal) {
  const int saved = errno;
  if (running_call != 0) sem_post(&signals);
  errno = saved;
  pythons_action.sa_handler(signal);
}

// Only Python knows what its handler will do, and a signal's handler cannot ask it.
void watch() {
  while (true) {
    if (sem_wait(&signals) != 0) continue;
    const uint64_t call = running_call;
    std::this_thread::sleep_for(kGrace);
    if (call == 0 || running_call != call || !host().sigint_raises()) continue;
    const std::lock_guard lock(mutex);
    if (running_call == call) stops = true;
  }
}

// Python installs its handler afresh at each signal.signal(), as a notebook does for every cell.
bool wrap_handler() {
  struct sigaction action{};
  sigaction(SIGINT, nullptr, &action);
  if (action.sa_handler == on_sigint) return true;
  if (action.sa_handler == SIG_DFL || action.sa_handler == SIG_IGN || action.sa_flags & SA_SIGINFO)
    return false;
  static const bool is_watched =
      sem_init(&signals, 0, 0) == 0 && Thread::start_detached(watch).ok();
  if (!is_watched) return false;
  pythons_action = action;
  action.sa_handler = on_sigint;
  return sigaction(SIGINT, &action, nullptr) == 0;
}

}  // namespace

StopOnSigint::StopOnSigint() {
  thread_local const bool is_main = gettid() == getpid();
  // A call from within a callback stops with the one around it.
  if (!is_main || running_call != 0 || !wrap_handler()) return;
  running_call = ++calls;
  scope_.emplace(stops);
}

StopOnSigint::~StopOnSigint() {
  if (!scope_) return;
  const std::lock_guard lock(mutex);
  running_call = 0;
  stops = false;
}

}  // namespace weft::pjrt
