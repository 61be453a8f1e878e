#include "weft/runtime/profiler/recording.h"

#include <algorithm>
#include <optional>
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
  void add(const Row& other, double share = 1) {
    for (double Row::* field : {&Row::nanoseconds, &Row::nanoseconds_a_call, &Row::flops,
                                &Row::bytes, &Row::least_nanoseconds}) {
      this->*field += share * other.*field;
    }
    launches += other.launches;
  }

  std::string label;
  double launches = 0, nanoseconds = 0, flops = 0, bytes = 0;
  double nanoseconds_a_call = 0;  // Of the program.
  double least_nanoseconds = 0;   // At the machine's peak.
};

// The labels of a launch, and the share of it that each takes.
using Labels = std::vector<std::pair<std::string, double>>;

Labels by_phase(const KernelInfo& info) { return {{phase_of(info), 1}}; }

Labels by_scope(const KernelInfo& info) {
  return {{(info.scope.empty() ? "(none)" : info.scope) + (info.backward ? ", backward" : ""), 1}};
}

Labels by_kernel(const KernelInfo& info) {
  return {
      {info.name + " " + info.result + (info.matmul.empty() ? "" : " (" + info.matmul + ")"), 1}};
}

Labels by_line(const KernelInfo& info) {
  if (info.lines.empty()) return {{"(none)", 1}};
  double all = 0;
  for (const KernelInfo::Line& line : info.lines) all += line.weight;
  Labels labels;
  for (const auto& [source, weight] : info.lines) {
    const std::string loop = info.lines.size() > 1 ? ", by its work within " + info.name : "";
    labels.emplace_back((source.empty() ? "(none)" : source) + loop, weight / all);
  }
  return labels;
}

// The launches that share a label, summed, with the most expensive first.
std::vector<Row> rows_of(const Recording& recording, Labels (*labels_of)(const KernelInfo&),
                         const Peak& peak = {1, 1}) {
  std::map<std::string, Row> by_label;
  for (const auto& [subject, calls] : recording.programs) {
    for (size_t i = 0; i < calls.steps.size(); ++i) {
      const KernelInfo& info = subject->steps[i];
      const double launches = calls.steps[i].count, time = calls.steps[i].nanoseconds;
      if (launches == 0) continue;
      const Row step{.launches = launches,
                     .nanoseconds = time,
                     .flops = launches * info.flops,
                     .bytes = launches * info.bytes,
                     .nanoseconds_a_call = time / calls.count,
                     .least_nanoseconds = launches * std::max(info.flops / peak.gigaflops,
                                                              info.bytes / peak.gigabytes)};
      for (const auto& [label, share] : labels_of(info))
        by_label.try_emplace(label, Row{label}).first->second.add(step, share);
    }
  }
  std::vector<Row> rows;
  for (auto& [unused, row] : by_label) rows.push_back(std::move(row));
  std::ranges::sort(rows, std::greater(), &Row::nanoseconds);
  return rows;
}

// Why a row beats the peak, if it does.
const char* remark_on(const Row& row, const Peak& peak) {
  if (row.least_nanoseconds <= row.nanoseconds) return "";
  return row.flops / peak.gigaflops > row.nanoseconds
             ? "  [over the f32 peak: its operands are narrower, or it skips masked work]"
             : "  [over the peak of memory: its data was in a cache]";
}

std::string table(const char* title, std::vector<Row> rows, const std::optional<Peak>& peak) {
  double all = 1;
  for (const Row& row : rows) all += row.nanoseconds;
  if (rows.size() > kMaxRows) {
    Row rest{absl::StrFormat("(%d others)", rows.size() - kMaxRows + 1)};
    for (; rows.size() >= kMaxRows; rows.pop_back()) rest.add(rows.back());
    rows.push_back(rest);
  }
  std::string text = absl::StrFormat("\n%10s %10s %6s %9s %8s %7s %7s  %s\n", "ms", "ms a call",
                                     "share", "launches", "GFLOP/s", "GB/s", "of peak", title);
  for (const Row& row : rows) {
    const double time = std::max(row.nanoseconds, 1.0);
    const std::string of_peak =
        peak ? absl::StrFormat("%.0f%%", 100 * row.least_nanoseconds / time) : "-";
    absl::StrAppendFormat(&text, "%10.3f %10.3f %5.1f%% %9.0f %8.1f %7.1f %7s  %s%s\n", time / 1e6,
                          row.nanoseconds_a_call / 1e6, 100 * time / all, row.launches,
                          row.flops / time, row.bytes / time, of_peak, row.label,
                          peak ? remark_on(row, *peak) : "");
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
  for (const Row& row : rows_of(recording, by_phase)) {
    *phases.at(row.label) = row.nanoseconds / 1e9;
    t.launches += row.launches;
  }
  t.between_kernels =
      std::max(0.0, seconds(Activity::running) - t.forward - t.backward - t.optimizer);
  return t;
}

std::string report_of(const Recording& recording) {
  const double elapsed = (now() - recording.start) / 1e9;
  std::set<std::string> settings, devices;
  int threads = 0;
  for (const auto& [subject, calls] : recording.programs) {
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
  if (recording.programs.empty()) return text;

  std::optional<Peak> peak;
  if (devices.empty()) {  // Only the host's is measured.
    peak = measure_peak(threads);
    absl::StrAppendFormat(&text, "\nMeasured peak on %d threads: %.0f GFLOP/s in f32, %.1f GB/s\n",
                          threads, peak->gigaflops, peak->gigabytes);
  }
  for (const auto& [title, labels_of] : {std::pair{"phase", &by_phase},
                                         {"scope", &by_scope},
                                         {"line", &by_line},
                                         {"kernel", &by_kernel}}) {
    text += table(title, rows_of(recording, labels_of, peak.value_or(Peak{1, 1})), peak);
  }
  return text;
}

std::string script_of(const Recording& recording) {
  std::string text = "var weftProfile = [\n";
  for (const auto& [subject, calls] : recording.programs) {
    const std::vector<Recording::Total>& totals = calls.steps;
    absl::StrAppend(&text, "{settings: ", json_string(subject->settings), ", calls: ", calls.count,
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
