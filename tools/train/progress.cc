#include "tools/train/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdio>

#include "absl/strings/str_format.h"

#include "tools/train/ranks.h"

namespace weft::train {
namespace {

constexpr int kBarWidth = 16;
constexpr int64_t kAveragedSteps = 20;

// A line that wraps cannot be redrawn.
size_t terminal_columns() {
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

std::string format_duration(double seconds) {
  const int64_t whole = std::llround(seconds);
  if (whole < 60) return absl::StrFormat("%ds", whole);
  if (whole < 3600) return absl::StrFormat("%dm%02ds", whole / 60, whole % 60);
  return absl::StrFormat("%dh%02dm", whole / 3600, whole / 60 % 60);
}

std::string format_count(double count) {
  for (const char* suffix : {"", "k", "M"}) {
    if (count < 999.5) return absl::StrFormat("%.3g%s", count, suffix);
    count /= 1000;
  }
  return absl::StrFormat("%.3gB", count);
}

Progress::Progress(int64_t last_step, double items, std::string unit)
    : last_step_(last_step),
      items_(items),
      unit_(std::move(unit)),
      is_terminal_(isatty(STDERR_FILENO)) {}

void Progress::update(int64_t step, double loss, double seconds) {
  if (!is_first_rank()) return;
  const double weight = 1.0 / std::min(++updates_, kAveragedSteps);
  loss_ += weight * (loss - loss_);
  step_seconds_ += weight * (seconds - step_seconds_);
  const bool is_due = since_drawn_.seconds() >= (is_terminal_ ? 0.1 : 5);
  if (!is_due && updates_ > 1 && step < last_step_) return;
  since_drawn_ = {};

  const std::string line =
      absl::StrFormat("[%-*s] %d/%d  loss %.4f  %s %s/s  %s left", kBarWidth,
                      std::string(kBarWidth * step / last_step_, '='), step, last_step_, loss_,
                      format_count(items_ / step_seconds_), unit_,
                      format_duration((last_step_ - step) * step_seconds_));
  if (is_terminal_) {
    std::fprintf(stderr, "\r%s\x1b[K", line.substr(0, terminal_columns() - 1).c_str());
    line_is_open_ = true;
  } else {
    std::fprintf(stderr, "%s\n", line.c_str());
  }
  if (step == last_step_) end_line();
}

void Progress::note(const std::string& text) {
  if (!is_first_rank()) return;
  end_line();
  std::fprintf(stderr, "%s\n", text.c_str());
}

void Progress::end_line() {
  if (line_is_open_) std::fputc('\n', stderr);
  line_is_open_ = false;
}

}  // namespace weft::train
