// The progress bar, on the first rank's standard error.

#pragma once

#include <chrono>
#include <cstdint>
#include <string>

namespace weft::train {

class Stopwatch {
 public:
  double seconds() const { return std::chrono::duration<double>(Clock::now() - start_).count(); }

 private:
  using Clock = std::chrono::steady_clock;
  Clock::time_point start_ = Clock::now();
};

// "7s", "2m05s", "3h20m".
std::string format_duration(double seconds);
// "950", "12.3k", "124M".
std::string format_count(double count);

// Redraws one line on a terminal, and adds a line every few seconds anywhere else.
class Progress {
 public:
  // Each step handles `items` of `unit`, such as 256 tokens.
  Progress(int64_t last_step, double items, std::string unit);
  ~Progress() { end_line(); }

  void update(int64_t step, double loss, double seconds);
  // Prints a line of its own.
  void note(const std::string& text);

 private:
  void end_line();

  int64_t last_step_;
  double items_;
  std::string unit_;
  bool is_terminal_;
  bool line_is_open_ = false;
  int64_t updates_ = 0;
  double loss_ = 0;  // This and the next are averages over the latest steps.
  double step_seconds_ = 0;
  Stopwatch since_drawn_;
};

}  // namespace weft::train
