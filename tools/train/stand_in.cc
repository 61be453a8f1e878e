#include "tools/train/stand_in.h"

#include <fcntl.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <atomic>
#include <csignal>
#include <cstdlib>
#include <cstring>
#include <fstream>
#include <thread>

#include "weft/models/internal/support.h"
#include "weft/runtime/distributed/mpi.h"

namespace weft::train {
namespace {

// mpirun kills all stand-ins at once, so this covers only the network and a busy machine.
constexpr int kRollCallSeconds = 3;

pid_t stand_in = 0;
std::atomic<bool> may_outlive = false;

[[noreturn]] void end_like(int status) {
  if (WIFEXITED(status)) _exit(WEXITSTATUS(status));
  const rlimit none{};
  setrlimit(RLIMIT_CORE, &none);  // The child's is the core that matters.
  sigset_t all;
  sigfillset(&all);
  std::signal(WTERMSIG(status), SIG_DFL);
  sigprocmask(SIG_UNBLOCK, &all, nullptr);
  std::raise(WTERMSIG(status));
  _exit(EXIT_FAILURE);
}

[[noreturn]] void stand_in_for(pid_t child, const sigset_t& blocked) {
  const pid_t launcher = getppid();
  const timespec period{.tv_sec = 1};
  for (int status = 0;;) {
    const int signal = sigtimedwait(&blocked, nullptr, &period);
    if (waitpid(child, &status, WNOHANG) == child) end_like(status);
    if (signal > 0 && signal != SIGCHLD) kill(child, signal);
    if (getppid() != launcher) kill(child, SIGTERM);
  }
}

// Only the stand-in has the other end of `lifeline`, and it writes nothing.
void watch_stand_in(int lifeline) {
  for (char byte = 0; read(lifeline, &byte, 1) < 0 && errno == EINTR;) continue;
  if (!may_outlive || !roll_call(kRollCallSeconds)) std::raise(SIGKILL);
}

bool stand_in_is_stopped() {
  std::string facts;  // "ID (NAME) STATE ..."
  std::getline(std::ifstream(absl::StrCat("/proc/", stand_in, "/stat")), facts);
  return facts.substr(facts.rfind(')') + 1).starts_with(" T");
}

}  // namespace

void fork_from_stand_in() {
  if (std::getenv("OMPI_COMM_WORLD_SIZE") == nullptr) return;
  // Open MPI aborts a rank this many seconds after mpirun has gone, and by default after one.
  setenv("PMIX_MCA_pmix_event_caching_window", "86400", /*overwrite=*/0);

  sigset_t blocked, before;
  sigemptyset(&blocked);
  for (int signal : {SIGINT, SIGTERM, SIGHUP, SIGCHLD}) sigaddset(&blocked, signal);
  std::signal(SIGCHLD, SIG_DFL);  // While it is ignored, a child leaves no status.
  sigprocmask(SIG_BLOCK, &blocked, &before);
  const pid_t parent = getpid();
  int lifeline[2];
  const pid_t child = pipe2(lifeline, O_CLOEXEC) == 0 ? fork() : -1;
  if (child > 0) stand_in_for(child, blocked);
  sigprocmask(SIG_SETMASK, &before, nullptr);
  if (child < 0) fail("cannot start a process for this rank: ", std::strerror(errno));
  stand_in = parent;
  close(lifeline[1]);
  std::thread(watch_stand_in, lifeline[0]).detach();
}

bool has_stand_in() { return stand_in != 0; }

void outlive_stand_in() {
  if (!has_stand_in()) return;
  may_outlive = true;
  setpgid(0, 0);  // mpirun kills the stand-in's whole process group.
}

void wait_while_stand_in_is_stopped() {
  while (has_stand_in() && stand_in_is_stopped()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(100));
  }
}

}  // namespace weft::train
