#pragma once

#include <condition_variable>
#include <mutex>
#include <string>

#include "weft/runtime/base/thread.h"

namespace weft {

// Says on standard error what is being done, once the work has taken long enough to wonder.
class Progress {
 public:
  explicit Progress(std::string title);
  ~Progress();

  void begin(std::string stage);

 private:
  void report();

  const std::string title_;
  std::mutex mutex_;
  std::condition_variable changed_;
  std::string stage_;
  bool is_done_ = false;
  absl::StatusOr<Thread> reporter_;
};

}  // namespace weft
