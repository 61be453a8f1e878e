// What a profile has gathered, and the forms that it is shown in.

#pragma once

#include <array>
#include <map>

#include "weft/runtime/profile.h"
#include "weft/runtime/profiler/profiler.h"

namespace weft::profiler {

struct Subject {
  std::vector<KernelInfo> steps;  // By their numbers.
  std::string settings;
  int threads;
  std::string device;  // Its description. Empty for the host.
};

struct Recording {
  struct Total {
    int64_t count = 0, nanoseconds = 0;
  };
  struct Calls {
    int64_t count = 0;
    std::vector<Total> steps;
  };
  struct Event {
    StepTimes::Launch when;
    Activity activity;
    const KernelInfo* kernel;  // Null for a span.
  };

  // A trace of about 30 MB, which Perfetto opens in seconds.
  static constexpr size_t kMaxEvents = 200'000;

  int64_t start = now();
  std::map<std::shared_ptr<const Subject>, Calls> programs;
  std::array<int64_t, static_cast<int>(Activity::running) + 1> activity_nanoseconds = {};
  std::map<std::string, int64_t> notes;
  std::vector<Event> events;
};

ProfileTimes times_of(const Recording& recording);
std::string report_of(const Recording& recording);
std::string trace_of(const Recording& recording);
// Each step's calls and time, as the script that a dump's pages load.
std::string script_of(const Recording& recording);

}  // namespace weft::profiler
