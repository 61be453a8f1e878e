#include "tools/train/signals.h"

#include <unistd.h>

#include <atomic>
#include <cerrno>
#include <csignal>
#include <tuple>

#include "tools/train/checkpoint_folder.h"
#include "tools/train/stand_in.h"
#include "weft/runtime/distributed/mpi.h"

namespace weft::train {
namespace {

std::atomic<int> caught_signal = 0;
std::atomic<bool> was_terminated = false;
const std::string* termination_notice = nullptr;  // Never freed: a signal may come during exit.

void on_stop_signal(int signal) {
  const int error_before = errno;
  CheckpointFolder::announce_release();
  if (signal == SIGTERM && !was_terminated.exchange(true)) {
    outlive_stand_in();
    announce_termination();
    std::ignore = write(STDERR_FILENO, termination_notice->data(), termination_notice->size());
  }
  caught_signal = signal;
  errno = error_before;
}

}  // namespace

void catch_stop_signals(const std::string& notice) {
  termination_notice = new std::string(has_stand_in() ? notice : "");
  struct sigaction action{};
  action.sa_handler = on_stop_signal;
  action.sa_flags = SA_RESTART | (has_stand_in() ? 0 : SA_RESETHAND);
  for (int signal : {SIGINT, SIGTERM, SIGHUP}) {
    struct sigaction before{};
    sigaction(signal, nullptr, &before);
    if (signal != SIGHUP || before.sa_handler != SIG_IGN) sigaction(signal, &action, nullptr);
  }
  std::signal(SIGXFSZ, SIG_IGN);  // A limit on file sizes then fails the write, like a full disk.
  std::signal(SIGPIPE, SIG_IGN);  // Ctrl-C also ends a `tee` that the progress is piped to.
}

int stop_signal() { return caught_signal; }

}  // namespace weft::train
