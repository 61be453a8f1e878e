#include "weft/runtime/profiler/profiler.h"

#include <fcntl.h>
#include <unistd.h>

#include <chrono>
#include <cstdio>
#include <cstdlib>
#include <filesystem>
#include <mutex>
#include <set>

#include "absl/cleanup/cleanup.h"
#include "absl/strings/str_format.h"

#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/io/file.h"
#include "weft/runtime/profiler/recording.h"

namespace weft {
namespace profiler {
namespace {

struct OpenRecordings {
  Mutex mutex;
  std::set<Recording*> all;
};

// Never destroyed: the process's profile is reported at exit.
OpenRecordings& open_recordings() {
  static auto& recordings = *new OpenRecordings;
  return recordings;
}

template <typename Action>
void for_each_recording(Action action) {
  const std::lock_guard lock(open_recordings().mutex);
  for (Recording* recording : open_recordings().all) action(*recording);
}

Recording& start_recording(Recording& recording) {
  const std::lock_guard lock(open_recordings().mutex);
  open_recordings().all.insert(&recording);
  ++open_profiles;
  return recording;
}

void stop_recording(Recording& recording) {
  const std::lock_guard lock(open_recordings().mutex);
  open_recordings().all.erase(&recording);
  --open_profiles;
}

// So that formatting it holds up no other thread.
Recording copy_of(const Recording& recording) {
  const std::lock_guard lock(open_recordings().mutex);
  return recording;
}

int this_thread() {
  static std::atomic<int> count = 0;
  thread_local const int number = count++;
  return number;
}

thread_local Span* innermost_span = nullptr;

void report_at_exit(const Recording& recording, const std::string& dump_folder) {
  try {
    std::fputs(report_of(recording).c_str(), stderr);
    std::string path = dump_folder + "/trace.json";
    if (dump_folder.empty()) {
      constexpr std::string_view kSuffix = ".json";
      path = (std::filesystem::temp_directory_path() / "weft-trace-XXXXXX").concat(kSuffix);
      const int descriptor = mkstemps(path.data(), kSuffix.size());
      if (descriptor < 0) throw Error("cannot create " + path);
      close(descriptor);
    } else {
      throw_if_error(write_file(dump_folder + "/weft-profile.js", script_of(recording)));
    }
    throw_if_error(write_file(path, trace_of(recording)));
    absl::FPrintF(stderr, "\nTrace for Perfetto: %s\n", path);
  } catch (const std::exception& error) {
    absl::FPrintF(stderr, "weft: the profile is incomplete: %s\n", error.what());
  }
}

}  // namespace

int64_t now() { return std::chrono::steady_clock::now().time_since_epoch().count(); }

void start_if_asked(const Options& options) {
  if (!options.profile) return;
  static std::once_flag once;
  std::call_once(once, [&] {
    static const Recording& recording = start_recording(*new Recording);
    static const auto* dump_folder = new std::string(options.dump_to);
    std::atexit([] { report_at_exit(copy_of(recording), *dump_folder); });
  });
}

void Span::begin() {
  outer_ = std::exchange(innermost_span, this);
  start_ = now();
}

void Span::end() {
  const int64_t end = now();
  innermost_span = outer_;
  if (outer_ != nullptr) outer_->inner_nanoseconds_ += end - start_;
  for_each_recording([&](Recording& recording) {
    if (start_ < recording.start) return;
    recording.activity_nanoseconds[static_cast<int>(activity_)] +=
        end - start_ - inner_nanoseconds_;
    if (recording.events.size() < Recording::kMaxEvents) {
      recording.events.push_back({{start_, end, this_thread()}, activity_});
    }
  });
}

void note_trace(const std::string& note) {
  if (is_on()) for_each_recording([&](Recording& recording) { ++recording.notes[note]; });
}

std::string describe_settings(const Options& options) {
  std::string text =
      absl::StrCat("--runtime=", options.runtime, " --matmul_precision=", options.matmul_precision);
  const std::set<std::string> left_out = {"runtime", "matmul_precision", "profile", "dump_to",
                                          "cache_dir"};
  Options given = options, plain;
  const std::vector<Flag> flags = option_flags(given), defaults = option_flags(plain);
  for (size_t i = 0; i < flags.size(); ++i) {
    if (flags[i].value() == defaults[i].value() || left_out.contains(flags[i].name)) continue;
    absl::StrAppend(&text, " --", flags[i].name, "=", flags[i].value());
  }
  return text;
}

std::shared_ptr<const Subject> make_subject(std::vector<KernelInfo> steps, std::string settings,
                                            int threads, std::string device) {
  return std::make_shared<Subject>(
      Subject{std::move(steps), std::move(settings), threads, std::move(device)});
}

void record_call(const std::shared_ptr<const Subject>& subject, std::span<const StepTimes> times) {
  for_each_recording([&](Recording& recording) {
    auto& [calls, totals] = recording.programs[subject];
    ++calls;
    totals.resize(times.size());
    for (size_t i = 0; i < times.size(); ++i) {
      totals[i].count += times[i].count;
      totals[i].nanoseconds += times[i].nanoseconds;
      for (const StepTimes::Launch& launch : times[i].first_launches) {
        if (recording.events.size() >= Recording::kMaxEvents) break;
        recording.events.push_back({launch, Activity::running, &subject->steps[i]});
      }
    }
  });
}

std::vector<StepMean> profile_steps(const std::vector<KernelInfo>& steps,
                                    absl::FunctionRef<void()> work) {
  Recording recording;
  {
    start_recording(recording);
    const absl::Cleanup stop = [&] { stop_recording(recording); };
    work();
  }
  std::erase_if(recording.programs, [&](const auto& each) { return each.first->steps != steps; });
  double calls = 0;
  for (const auto& [subject, recorded] : recording.programs) calls += recorded.count;
  std::vector<StepMean> means(steps.size());
  for (const auto& [subject, recorded] : recording.programs) {
    for (size_t i = 0; i < recorded.steps.size(); ++i) {
      means[i].launches += recorded.steps[i].count / calls;
      means[i].nanoseconds += recorded.steps[i].nanoseconds / calls;
    }
  }
  return means;
}

}  // namespace profiler

void StepTimes::add(int64_t start, int64_t end) {
  // Enough of a loop to see its rhythm. The totals count all of it.
  constexpr int64_t kMaxTracedLaunches = 256;
  nanoseconds += end - start;
  if (count++ < kMaxTracedLaunches) first_launches.push_back({start, end, profiler::this_thread()});
}

Profile::Profile() : recording_(std::make_unique<profiler::Recording>()) {
  profiler::start_recording(*recording_);
}

Profile::~Profile() { profiler::stop_recording(*recording_); }

ProfileTimes Profile::times() const {
  const std::lock_guard lock(profiler::open_recordings().mutex);
  return times_of(*recording_);
}

std::string Profile::report() const { return report_of(profiler::copy_of(*recording_)); }

void Profile::save_trace(const std::string& path) const {
  throw_if_error(write_file(path, trace_of(profiler::copy_of(*recording_))));
}

WaitingForData::WaitingForData()
    : span_(profiler::is_on() ? std::make_unique<profiler::Span>(Activity::waiting_for_data)
                              : nullptr) {}

WaitingForData::~WaitingForData() = default;

}  // namespace weft
