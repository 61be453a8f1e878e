// What the rest of weft tells the open profiles. With none open, each call here tests one flag.

#pragma once

#include <atomic>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include "absl/functional/function_ref.h"

#include "weft/runtime/options.h"
#include "weft/runtime/profiler/kernel_info.h"

namespace weft {

enum class Activity : uint8_t { tracing, compiling, dispatch, waiting_for_data, running };

// The launches of one step in one call.
struct StepTimes {
  struct Launch {
    int64_t start, end;
    int thread;
  };

  void add(int64_t start, int64_t end);

  int64_t count = 0, nanoseconds = 0;
  std::vector<Launch> first_launches;
};

namespace profiler {

inline std::atomic<int> open_profiles = 0;
inline bool is_on() { return open_profiles.load(std::memory_order_relaxed) > 0; }

// In nanoseconds.
int64_t now();

// With Options::profile, opens the profile that is reported when the process ends, unless it is
// open already.
void start_if_asked(const Options& options);

// Charges its lifetime to an activity, less that of the spans inside it.
class Span {
 public:
  explicit Span(Activity activity) : activity_(activity) {
    if (is_on()) begin();
  }
  ~Span() {
    if (start_ != 0) end();
  }
  Span(const Span&) = delete;
  Span& operator=(const Span&) = delete;

 private:
  void begin();
  void end();

  Activity activity_;
  int64_t start_ = 0;
  mutable int64_t inner_nanoseconds_ = 0;
  Span* outer_ = nullptr;
};

// Says what was traced and why. Equal notes are counted.
void note_trace(const std::string& note);

// What profiles keep of a program, which they may outlive.
struct Subject;
std::string describe_settings(const Options& options);
std::shared_ptr<const Subject> make_subject(std::vector<KernelInfo> steps, std::string settings,
                                            int threads, std::string device = "");

// `times` has an entry for each step, by its number.
void record_call(const std::shared_ptr<const Subject>& subject, std::span<const StepTimes> times);

// What one step takes in a call, on one device.
struct StepMean {
  double launches = 0, nanoseconds = 0;
};

// Profiles the calls that `work` makes of the program with these steps.
std::vector<StepMean> profile_steps(const std::vector<KernelInfo>& steps,
                                    absl::FunctionRef<void()> work);

}  // namespace profiler
}  // namespace weft
