#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "weft/runtime/program/executable.h"

namespace weft {

// A copy of `array` in the memory of what runs the executable.
absl::StatusOr<Array> copy_for(const Executable& executable, const Array& array);

// The milliseconds that `call` takes, by the clock of the executable's device if it has one.
absl::StatusOr<double> time_on(const Executable& executable,
                               const std::function<absl::Status()>& call);

// Times calls of an executable, and leaves its arguments as they are.
class CallTimer {
 public:
  // Makes the first call, which is slower than the others.
  static absl::StatusOr<CallTimer> warm_up(std::shared_ptr<const Executable> executable,
                                           std::span<const Array> arguments);

  // In milliseconds.
  absl::StatusOr<double> time_call() const;

  // The mean of calls that take some milliseconds together.
  absl::StatusOr<double> sample() const;

 private:
  std::shared_ptr<const Executable> executable_;
  std::span<const Array> arguments_;
};

// Samples each in turn for some rounds, so that a drift of the machine's speed touches all alike.
absl::StatusOr<std::vector<std::vector<double>>> sample_in_turn(std::span<const CallTimer> timers);

double quantile(std::vector<double> samples, double share);

// Of one time over another, round by round. An effect is 5% or more, and has the same sign from the
// lower quartile to the upper.
enum class Effect { faster, within_noise, slower };
Effect effect_of(const std::vector<double>& ratios);

}  // namespace weft
