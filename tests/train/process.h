// Runs the `weft` program as a user would.

#pragma once

#include <sys/resource.h>
#include <sys/types.h>

#include <string>
#include <vector>

#include "nlohmann/json.hpp"

#include "tests/scratch_folder.h"

namespace weft {

using Words = std::vector<std::string>;

inline Words operator+(Words words, const Words& more) {
  words.insert(words.end(), more.begin(), more.end());
  return words;
}

struct Ended {
  int status;  // The exit status, or minus the signal.
  std::string out, err;

  nlohmann::json json() const;  // The last line of `out`.
};

class Process {
 public:
  // Starts it inside `folder`, through `launcher` if that is given.
  Process(const ScratchFolder& folder, Words words, rlim_t max_file_bytes = RLIM_INFINITY,
          const Words& launcher = {});

  pid_t id() const { return id_; }
  // Returns whether `text` appeared on standard error before the program closed it.
  bool wait_for(const std::string& text);
  Ended wait();

 private:
  pid_t id_;
  int out_, err_;
  Ended ended_;
};

inline Ended weft(const ScratchFolder& folder, const Words& words) {
  return Process(folder, words).wait();
}

}  // namespace weft
