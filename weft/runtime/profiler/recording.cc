#include "weft/runtime/profiler/recording.h"

#include <algorithm>
#include <set>

#include "absl/strings/str_cat.h"
#include "absl/strings/str_format.h"
#include "nlohmann/json.hpp"

#include "weft/runtime/base/machine.h"

namespace weft::profiler {
namespace {

constexpr size_t kMaxRows = 40;
constexpr const char* kActivityNames[] = {"tracing", "compiling", "dispatch", "waiting for data",
                                          "running"};

std::string phase_of(const KernelInfo& info) {
  if (("/" + info.scope + "/").find("/optimizer/") != std::string::npos) return "optimizer";
  return info.backward ? "backward" : "forward";
}

struct Row {
  std::string label;
  double calls = 0, nanoseconds = 0, flops = 0, bytes = 0;
  double least_nanoseconds = 0;  // At the machine's peak.
};

// The launches that share a label, summed, with the most expensive first.
template <typename Label>
std::vector<Row> rows_by(const Recording& recording, Label label, const Peak& peak = {1, 1}) {
  std::map<std::string, Row> by_label;
  for (const auto& [subject, totals] : recording.steps) {
    for (size_t i = 0; i < totals.size(); ++i) {
      const KernelInfo& info = subject->steps[i];
      const double calls = totals[i].count;
      if (calls == 0) continue;
      Row& row = by_label.try_emplace(label(info), Row{label(info)}).first->second;
      row.calls += calls;
      row.nanoseconds += totals[i].nanoseconds;
      row.flops += calls * info.flops;
      row.bytes += calls * info.bytes;
      row.least_nanoseconds +=
          calls * std::max(info.flops / peak.gigaflops, info.bytes / peak.gigabytes);
    }
  }
  std::vector<Row> rows;
  for (auto& [unused, row] : by_label) rows.push_back(std::move(row));
  std::ranges::sort(rows, std::greater(), &Row::nanoseconds);
  return rows;
}

std::string table(const char* title, std::vector<Row> rows, bool has_peak) {
  double all = 1;
  for (const Row& row : rows) all += row.nanoseconds;
  if (rows.size() > kMaxRows) {
    Row rest{absl::StrFormat("(%d others)", rows.size() - kMaxRows + 1)};
    for (; rows.size() >= kMaxRows; rows.pop_back()) {
      for (double Row::* field :
           {&Row::calls, &Row::nanoseconds, &Row::flops, &Row::bytes, &Row::least_nanoseconds}) {
        rest.*field += rows.back().*field;
      }
    }
    rows.push_back(rest);
  }
  std::string text = absl::StrFormat("\n%10s %6s %9s %8s %7s %7s  %s\n", "ms", "share", "calls",
                                     "GFLOP/s", "GB/s", "of peak", title);
  for (const Row& row : rows) {
    const double time = std::max(row.nanoseconds, 1.0);
    const std::string of_peak =
        has_peak ? absl::StrFormat("%.0f%%", 100 * row.least_nanoseconds / time) : "-";
    absl::StrAppendFormat(&text, "%10.3f %5.1f%% %9.0f %8.1f %7.1f %7s  %s\n", time / 1e6,
                          100 * time / all, row.calls, row.flops / time, row.bytes / time, of_peak,
                          row.label);
  }
  return text;
}

std::string overview(const ProfileTimes& t, double elapsed) {
  std::vector<std::pair<const char*, double>> parts = {
      {"kernels", t.forward + t.backward + t.optimizer},
      {"between kernels", t.between_kernels},
      {"tracing", t.tracing},
      {"compiling", t.compiling},
      {"dispatch", t.dispatch},
      {"waiting for data", t.waiting_for_data}};
  double rest = elapsed;
  for (const auto& [name, seconds] : parts) rest -= seconds;
  parts.emplace_back("elsewhere", std::max(rest, 0.0));
  std::string text = absl::StrFormat("\n%10s %6s  %s\n", "ms", "share", "activity");
  for (const auto& [name, seconds] : parts) {
    absl::StrAppendFormat(&text, "%10.3f %5.1f%%  %s\n", 1e3 * seconds, 100 * seconds / elapsed,
                          name);
  }
  return text;
}

std::string json_string(const std::string& text) {
  return nlohmann::json(text).dump(-1, ' ', false, nlohmann::json::error_handler_t::replace);
}

}  // namespace

ProfileTimes times_of(const Recording& recording) {
  const auto seconds = [&](Activity activity) {
    return recording.activity_nanoseconds[static_cast<int>(activity)] / 1e9;
  };
  ProfileTimes t{.tracing = seconds(Activity::tracing),
                 .compiling = seconds(Activity::compiling),
                 .dispatch = seconds(Activity::dispatch),
                 .waiting_for_data = seconds(Activity::waiting_for_data)};
  const std::map<std::string, double*> phases = {
      {"forward", &t.forward}, {"backward", &t.backward}, {"optimizer", &t.optimizer}};
  for (const Row& row : rows_by(recording, phase_of)) {
    *phases.at(row.label) = row.nanoseconds / 1e9;
    t.launches += row.calls;
  }
  t.between_kernels =
      std::max(0.0, seconds(Activity::running) - t.forward - t.backward - t.optimizer);
  return t;
}

std::string report_of(const Recording& recording) {
  const double elapsed = (now() - recording.start) / 1e9;
  std::set<std::string> settings, devices;
  int threads = 0;
  for (const auto& [subject, totals] : recording.steps) {
    settings.insert(subject->settings);
    threads = std::max(threads, subject->threads);
    if (!subject->device.empty()) devices.insert(subject->device);
  }
  std::string text = absl::StrFormat("Profile of %.1f ms on %s\n", 1e3 * elapsed, processor_name());
  for (const std::string& line : devices) text += "Kernels, without graphs, on: " + line + "\n";
  for (const std::string& line : settings) text += "Settings: " + line + "\n";
  text += overview(times_of(recording), elapsed);
  if (!recording.notes.empty()) absl::StrAppendFormat(&text, "\n%10s  %s\n", "times", "traced");
  for (const auto& [note, count] : recording.notes) {
    absl::StrAppendFormat(&text, "%10d  %s\n", count, note);
  }
  if (recording.steps.empty()) return text;

  const bool has_peak = devices.empty();  // Only the host's is measured.
  const Peak peak = has_peak ? measure_peak(threads) : Peak{1, 1};
  if (has_peak) {
    absl::StrAppendFormat(&text, "\nMeasured peak on %d threads: %.0f GFLOP/s in f32, %.1f GB/s\n",
                          threads, peak.gigaflops, peak.gigabytes);
  }
  const auto scope = [](const KernelInfo& info) {
    return (info.scope.empty() ? "(none)" : info.scope) + (info.backward ? ", backward" : "");
  };
  const auto kernel = [](const KernelInfo& info) {
    return info.name + " " + info.result + (info.matmul.empty() ? "" : " (" + info.matmul + ")");
  };
  return text + table("phase", rows_by(recording, phase_of, peak), has_peak) +
         table("scope", rows_by(recording, scope, peak), has_peak) +
         table("kernel", rows_by(recording, kernel, peak), has_peak);
}

std::string script_of(const Recording& recording) {
  std::string text = "var weftProfile = [\n";
  for (const auto& [subject, totals] : recording.steps) {
    absl::StrAppend(&text, "{settings: ", json_string(subject->settings),
                    ", device: ", json_string(subject->device), ", steps: [\n");
    for (size_t i = 0; i < totals.size(); ++i) {
      const KernelInfo& info = subject->steps[i];
      absl::StrAppendFormat(&text, "{name: %s, result: %s, scope: %s, calls: %d, ns: %d},\n",
                            json_string(info.name), json_string(info.result),
                            json_string(info.scope), totals[i].count, totals[i].nanoseconds);
    }
    text += "]},\n";
  }
  return text + "];\n";
}

std::string trace_of(const Recording& recording) {
  std::string text = R"({"displayTimeUnit":"ns","traceEvents":[)";
  const char* separator = "\n";
  for (const auto& [when, activity, kernel] : recording.events) {
    absl::StrAppendFormat(&text, R"(%s{"ph":"X","pid":1,"tid":%d,"ts":%.3f,"dur":%.3f,)",
                          std::exchange(separator, ",\n"), when.thread,
                          (when.start - recording.start) / 1e3, (when.end - when.start) / 1e3);
    if (kernel == nullptr) {
      absl::StrAppendFormat(&text, R"("name":"%s","cat":"host"})",
                            kActivityNames[static_cast<int>(activity)]);
    } else {
      absl::StrAppendFormat(&text, R"("name":%s,"cat":"%s","args":{"scope":%s,"result":%s}})",
                            json_string(kernel->name), phase_of(*kernel),
                            json_string(kernel->scope), json_string(kernel->result));
    }
  }
  return text + "\n]}\n";
}

}  // namespace weft::profiler
