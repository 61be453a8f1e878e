// For tests of fork, and of limits that would hamper the other tests.

#pragma once

#include <gtest/gtest.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cstring>
#include <filesystem>
#include <fstream>
#include <functional>

#include "weft/runtime/base/address_space.h"

namespace weft {

// Runs `body`, with its assertions, in a child of fork. A crash or a hang fails the test.
inline void in_child(const std::function<void()>& body) {
  constexpr unsigned kTimeLimit = 60;
  std::fflush(nullptr);
  const pid_t child = fork();
  ASSERT_GE(child, 0);
  if (child == 0) {
    alarm(kTimeLimit);
    EXPECT_NO_THROW(body());
    std::fflush(nullptr);
    _exit(testing::Test::HasFailure());
  }
  int status = 0;
  waitpid(child, &status, 0);
  EXPECT_EQ(status, 0) << (WIFSIGNALED(status) ? strsignal(WTERMSIG(status)) : "");
}

inline int64_t threads_in_process() {
  return std::ranges::distance(std::filesystem::directory_iterator("/proc/self/task"));
}

// As `ulimit -u 0` would.
inline void forbid_threads() {
  constexpr uid_t kNobody = 65534;
  const rlimit none{};
  ASSERT_EQ(setrlimit(RLIMIT_NPROC, &none), 0);
  // The limit does not bind root.
  ASSERT_TRUE(getuid() != 0 || setuid(kNobody) == 0) << std::strerror(errno);
}

// As `ulimit -v` would.
inline void leave_address_space(int64_t bytes) {
  release_idle_memory();  // What earlier tests left would be more room.
  int64_t pages = 0;
  std::ifstream("/proc/self/statm") >> pages;
  rlimit limit{};
  getrlimit(RLIMIT_AS, &limit);
  limit.rlim_cur = pages * sysconf(_SC_PAGESIZE) + bytes;
  ASSERT_EQ(setrlimit(RLIMIT_AS, &limit), 0);
}

}  // namespace weft
