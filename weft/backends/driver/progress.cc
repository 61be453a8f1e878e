#include "weft/backends/driver/progress.h"

#include <unistd.h>

#include <chrono>

#include "absl/strings/str_format.h"

namespace weft {

Progress::Progress(std::string title)
    : title_(std::move(title)), reporter_(Thread::start([this] { report(); })) {}

Progress::~Progress() {
  const std::lock_guard lock(mutex_);
  is_done_ = true;
  changed_.notify_one();
}

void Progress::begin(std::string stage) {
  const std::lock_guard lock(mutex_);
  stage_ = std::move(stage);
  changed_.notify_one();
}

void Progress::report() {
  constexpr auto kPatience = std::chrono::seconds(3);
  constexpr char kEraseLine[] = "\r\033[K";
  const bool is_terminal = isatty(STDERR_FILENO) != 0;
  std::unique_lock lock(mutex_);
  if (changed_.wait_for(lock, kPatience, [&] { return is_done_; })) return;
  while (!is_done_) {
    const std::string shown = stage_;
    absl::FPrintF(stderr, "%s%s: %s%s", is_terminal ? kEraseLine : "", title_, shown,
                  is_terminal ? "" : "\n");
    changed_.wait(lock, [&] { return is_done_ || stage_ != shown; });
  }
  if (is_terminal) absl::FPrintF(stderr, "%s", kEraseLine);
}

}  // namespace weft
