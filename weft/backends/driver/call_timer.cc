#include "weft/backends/driver/call_timer.h"

#include <algorithm>
#include <cmath>

#include "weft/runtime/base/device.h"
#include "weft/runtime/base/interrupt.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/profiler/profiler.h"

namespace weft {
namespace {

double milliseconds_since(int64_t start) { return (profiler::now() - start) / 1e6; }

}  // namespace

absl::StatusOr<Array> copy_for(const Executable& executable, const Array& array) {
  if (Device* device = executable.device()) return device->copy(array);
  WEFT_RETURN_IF_ERROR(array.fetch());
  return Array::copy_of(array.type(), array.data());
}

absl::StatusOr<double> time_on(const Executable& executable,
                               const std::function<absl::Status()>& call) {
  if (Device* device = executable.device()) return device->time(call);
  const int64_t start = profiler::now();
  WEFT_RETURN_IF_ERROR(call());
  return milliseconds_since(start);
}

absl::StatusOr<CallTimer> CallTimer::warm_up(std::shared_ptr<const Executable> executable,
                                             std::span<const Array> arguments) {
  WEFT_RETURN_IF_ERROR(executable->signature().validate(arguments));
  CallTimer timer;
  timer.executable_ = std::move(executable);
  timer.arguments_ = arguments;
  WEFT_RETURN_IF_ERROR(timer.time_call().status());
  return timer;
}

absl::StatusOr<double> CallTimer::time_call() const {
  WEFT_RETURN_IF_ERROR(InterruptScope::status());
  std::vector<Array> arguments(arguments_.begin(), arguments_.end());
  for (size_t i = 0; i < arguments.size(); ++i) {
    if (!executable_->signature().arguments[i].overwritten) continue;
    WEFT_ASSIGN_OR_RETURN(arguments[i], copy_for(*executable_, arguments_[i]));
  }
  absl::StatusOr<std::vector<Array>> results;
  return time_on(*executable_, [&] { return (results = executable_->call(arguments)).status(); });
}

absl::StatusOr<double> CallTimer::sample() const {
  constexpr double kLeastMilliseconds = 5;
  double sum = 0;
  int64_t calls = 0;
  for (const int64_t start = profiler::now();
       calls == 0 || milliseconds_since(start) < kLeastMilliseconds; ++calls) {
    WEFT_ASSIGN_OR_RETURN(const double time, time_call());
    sum += time;
  }
  return sum / calls;
}

absl::StatusOr<std::vector<std::vector<double>>> sample_in_turn(std::span<const CallTimer> timers) {
  constexpr int kLeastRounds = 3, kMostRounds = 15;
  constexpr double kEnoughMilliseconds = 1000;
  std::vector<std::vector<double>> samples(timers.size());
  const int64_t start = profiler::now();
  for (int round = 0; round < kMostRounds; ++round) {
    if (round >= kLeastRounds && milliseconds_since(start) > kEnoughMilliseconds) break;
    for (size_t i = 0; i < timers.size(); ++i) {
      WEFT_ASSIGN_OR_RETURN(samples[i].emplace_back(), timers[i].sample());
    }
  }
  return samples;
}

double quantile(std::vector<double> samples, double share) {
  std::ranges::sort(samples);
  const double place = share * (samples.size() - 1);
  return std::lerp(samples[std::floor(place)], samples[std::ceil(place)],
                   place - std::floor(place));
}

Effect effect_of(const std::vector<double>& ratios) {
  constexpr double kLeastEffect = 1.05;
  const double median = quantile(ratios, 0.5);
  if (median >= kLeastEffect && quantile(ratios, 0.25) > 1) return Effect::slower;
  if (median <= 1 / kLeastEffect && quantile(ratios, 0.75) < 1) return Effect::faster;
  return Effect::within_noise;
}

}  // namespace weft
