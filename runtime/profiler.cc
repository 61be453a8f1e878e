#include "weft/runtime/profiler.h"

#include <algorithm>
#include <cstdio>
#include <cstdlib>
#include <map>
#include <vector>

#include "absl/strings/str_format.h"

namespace weft {
namespace {

constexpr size_t kMaxRows = 40;

struct Total {
  double calls = 0, nanoseconds = 0, flops = 0, bytes = 0;
};

template <typename Label>
std::string table(const std::deque<Profiler::Counter>& counters, const char* title, Label label) {
  std::map<std::string, Total> totals;
  double all = 0;
  for (const Profiler::Counter& counter : counters) {
    if (counter.calls == 0) continue;
    Total& total = totals[label(counter.info)];
    total.calls += counter.calls;
    total.nanoseconds += counter.nanoseconds;
    total.flops += 1.0 * counter.calls * counter.info.flops;
    total.bytes += 1.0 * counter.calls * counter.info.bytes;
    all += counter.nanoseconds;
  }
  std::vector<std::pair<std::string, Total>> rows(totals.begin(), totals.end());
  std::ranges::sort(rows, {}, [](const auto& row) { return -row.second.nanoseconds; });
  rows.resize(std::min(rows.size(), kMaxRows));
  std::string text = absl::StrFormat("\n%10s %6s %9s %8s %7s  %s\n", "ms", "share", "calls",
                                     "GFLOP/s", "GB/s", title);
  for (const auto& [name, total] : rows) {
    absl::StrAppendFormat(&text, "%10.3f %5.1f%% %9.0f %8.1f %7.1f  %s\n", total.nanoseconds / 1e6,
                          100 * total.nanoseconds / all, total.calls,
                          total.flops / total.nanoseconds, total.bytes / total.nanoseconds, name);
  }
  return text;
}

}  // namespace

Profiler& Profiler::global() {
  static Profiler& profiler = *[] {
    std::atexit([] { std::fputs(global().report().c_str(), stderr); });
    return new Profiler;
  }();
  return profiler;
}

Profiler::Counter& Profiler::counter_for(const KernelInfo& info) {
  const std::lock_guard lock(mutex_);
  Counter& counter = counters_.emplace_back();
  counter.info = info;
  return counter;
}

std::string Profiler::report() const {
  const std::lock_guard lock(mutex_);
  return table(counters_, "kernel",
               [](const KernelInfo& info) { return info.name + " " + info.result; }) +
         table(counters_, "scope", [](const KernelInfo& info) {
           return (info.scope.empty() ? "(none)" : info.scope) +
                  (info.backward ? ", backward" : "");
         });
}

}  // namespace weft
