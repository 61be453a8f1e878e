// Finding out where the time goes. docs/profiling.md explains the report.

#pragma once

#include <cstdint>
#include <memory>
#include <string>

namespace weft {

namespace profiler {
struct Recording;
class Span;
}  // namespace profiler

// In seconds, summed over the threads that call weft. No moment is counted twice.
struct ProfileTimes {
  double forward = 0, backward = 0, optimizer = 0;  // In kernels.
  double between_kernels = 0;                       // Loops, branches and the profiler's own clock.
  double tracing = 0, compiling = 0, dispatch = 0, waiting_for_data = 0;
  int64_t launches = 0;
};

// Records what every thread does in weft while it lives, also with programs that were compiled
// before. Profiles may overlap.
//
//   const Profile profile;
//   for (int i = 0; i < 10; ++i) step();
//   std::cerr << profile.report();
class Profile {
 public:
  Profile();
  ~Profile();
  Profile(const Profile&) = delete;
  Profile& operator=(const Profile&) = delete;

  ProfileTimes times() const;
  // The first report of a process measures the machine's peak, which takes a moment.
  std::string report() const;
  // Writes JSON that Perfetto opens.
  void save_trace(const std::string& path) const;

 private:
  std::unique_ptr<profiler::Recording> recording_;
};

// Profiles count this thread as waiting for data while it lives. Loader has one of its own.
class WaitingForData {
 public:
  WaitingForData();
  ~WaitingForData();

 private:
  std::unique_ptr<profiler::Span> span_;
};

}  // namespace weft
