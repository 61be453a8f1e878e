#include "tests/train/process.h"

#include <fcntl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "gtest/gtest.h"

namespace weft {
namespace {

bool read_more(int descriptor, std::string& text) {
  char buffer[4096];
  const ssize_t count = read(descriptor, buffer, sizeof buffer);
  if (count > 0) text.append(buffer, count);
  return count > 0;
}

}  // namespace

nlohmann::json Ended::json() const {
  EXPECT_NE(out, "") << err;
  return nlohmann::json::parse(out.substr(out.rfind('\n', out.size() - 2) + 1));
}

Process::Process(const ScratchFolder& folder, Words words, rlim_t max_file_bytes,
                 const Words& launcher) {
  words = launcher + Words{WEFT_PROGRAM} + words;
  std::vector<char*> arguments;
  for (std::string& word : words) arguments.push_back(word.data());
  arguments.push_back(nullptr);
  int out[2], err[2];
  if (pipe2(out, O_CLOEXEC) != 0 || pipe2(err, O_CLOEXEC) != 0 || (id_ = fork()) < 0) std::abort();
  if (id_ == 0) {
    dup2(out[1], STDOUT_FILENO);
    dup2(err[1], STDERR_FILENO);
    const rlimit limit{max_file_bytes, max_file_bytes};
    setrlimit(RLIMIT_FSIZE, &limit);
    alarm(120);  // A program that hangs must not outlive the test.
    if (chdir(folder.path().c_str()) == 0) execvp(arguments[0], arguments.data());
    _exit(127);
  }
  close(out[1]);
  close(err[1]);
  out_ = out[0];
  err_ = err[0];
}

bool Process::wait_for(const std::string& text) {
  while (ended_.err.find(text) == std::string::npos) {
    if (!read_more(err_, ended_.err)) return false;
  }
  return true;
}

// The commands print less than a pipe holds, so the two can be read in turn.
Ended Process::wait() {
  while (read_more(err_, ended_.err) || read_more(out_, ended_.out)) continue;
  close(out_);
  close(err_);
  int status = 0;
  waitpid(id_, &status, 0);
  ended_.status = WIFEXITED(status) ? WEXITSTATUS(status) : -WTERMSIG(status);
  return ended_;
}

}  // namespace weft
