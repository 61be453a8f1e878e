#include "weft/backends/gpu/estimate.h"

#include "absl/strings/str_format.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/Program.h"
#include "llvm/Support/Regex.h"

#include "weft/backends/gpu/kernel_plan.h"
#include "weft/runtime/gpu/kernel_abi.h"
#include "weft/runtime/gpu/toolkit.h"
#include "weft/runtime/io/file.h"

namespace weft::gpu {
namespace {

// From NVIDIA's data sheet for the H100 SXM, without sparsity, and its table of compute
// capability 9.0.
constexpr double kBytesPerSecond = 3.35e12, kOperationsPerSecond = 33.5e12;
constexpr int64_t kRegisters = 1 << 16, kThreads = 2048, kBlocks = 32, kSharedBytes = 228 << 10;
constexpr int64_t kSharedBytesPerBlock = 1 << 10;
constexpr double kLeastLaunchSeconds = 1e-6;

double tensor_flops_per_second(const std::string& format) {
  return format == "i8" ? 1979e12 : format == "tf32" ? 495e12 : format == "f64" ? 67e12 : 989e12;
}

struct Registers {
  int64_t count = 0, spilled_bytes = 0;
};

// Empty if ptxas is not there.
std::string report_of_ptxas(const std::string& ptx) {
  const std::optional<std::string> ptxas = find_in_toolkit("bin/ptxas");
  llvm::SmallString<64> source, log;
  if (!ptxas || llvm::sys::fs::createTemporaryFile("weft", "ptx", source)) return "";
  const llvm::FileRemover source_remover(source);
  if (llvm::sys::fs::createTemporaryFile("weft", "log", log)) return "";
  const llvm::FileRemover log_remover(log);
  if (!write_file(source.c_str(), ptx).ok()) return "";
  llvm::sys::ExecuteAndWait(*ptxas, {"ptxas", "-arch=sm_90", "-v", "-c", "-o", "/dev/null", source},
                            std::nullopt, {std::nullopt, log.str(), log.str()});
  return read_file(log.c_str()).value_or("");
}

std::map<std::string, Registers> registers_of(const Program& program) {
  const llvm::Regex start("Function properties for (.*)"), spills("([0-9]+) bytes spill stores"),
      used("Used ([0-9]+) registers");
  std::map<std::string, Registers> kernels;
  std::string kernel;
  for (const std::string& ptx : program.objects) {
    const std::string report = report_of_ptxas(ptx);
    for (const llvm::StringRef line : llvm::split(report, '\n')) {
      llvm::SmallVector<llvm::StringRef> found;
      if (start.match(line, &found)) kernel = found[1];
      if (spills.match(line, &found)) found[1].getAsInteger(10, kernels[kernel].spilled_bytes);
      if (used.match(line, &found)) found[1].getAsInteger(10, kernels[kernel].count);
    }
  }
  return kernels;
}

// The share of a multiprocessor's threads that its blocks have.
double occupancy(const Step::Kernel& kernel, int64_t registers) {
  const int64_t threads = llvm::alignTo(kernel.block_threads, kWarpSize);
  const int64_t blocks = std::min<int64_t>(
      {kBlocks, kThreads / threads, kRegisters / (threads * int64_t(llvm::alignTo(registers, 8))),
       kSharedBytes / (kernel.shared_bytes + kSharedBytesPerBlock),
       llvm::divideCeilSigned(kernel.tasks, kMultiprocessors)});
  return 1.0 * blocks * threads / kThreads;
}

struct Row {
  const Step* step = nullptr;
  int64_t launches = 0;
  double seconds = 0;  // Of one.
};

class Estimator {
 public:
  Estimator(const Program& program, const KernelWorks& works)
      : works_(works), registers_(registers_of(program)) {
    count(program.steps, 1);
  }

  std::string table() const {
    std::vector<Row> rows;
    double total = 0;
    for (const auto& [name, row] : rows_) {
      total += rows.emplace_back(row).launches * row.seconds;
    }
    std::ranges::sort(rows, std::greater(),
                      [](const Row& row) { return row.launches * row.seconds; });
    std::string text = absl::StrFormat(
        "An ESTIMATE, not a measurement: a call takes at least %.3f ms on an H100.\n\n"
        "A launch takes the longest of three times: for its bytes, for its tensor cores' work and\n"
        "for its other operations, each at the peak rate of the multiprocessors that it uses.\n"
        "Every branch counts, and a loop of unknown length counts once. Of a loop within a kernel\n"
        "only the bytes count. cuBLASLt is taken to use the whole GPU.\n\n"
        "%9s %8s %9s %8s %7s %9s %7s %7s %9s %9s %12s %10s  %s\n",
        1e3 * total, "total ms", "launches", "us each", "blocks", "threads", "registers", "spilled",
        "shared", "occupancy", "MB", "tensor GFLOP", "other Gop", "kernel");
    for (const Row& row : rows) text += line(row);
    return text;
  }

 private:
  KernelWork work_of(const Step& step) const {
    const auto found = works_.find(step.info.name);
    return found == works_.end() ? KernelWork() : found->second;
  }

  void count(const std::vector<Step>& steps, int64_t times) {
    for (const Step& step : steps) {
      const auto* loop = step.as<Step::Loop>();
      for (const std::vector<Step>& body : step.bodies)
        count(body, loop && loop->trips >= 0 ? times * loop->trips : times);
      if (!step.bodies.empty() || step.info.name.empty()) continue;
      const KernelWork work = work_of(step);
      const auto* kernel = step.as<Step::Kernel>();
      const double share =
          kernel ? std::clamp<double>(kernel->tasks, 1, kMultiprocessors) / kMultiprocessors : 1;
      const double seconds =
          std::max({step.info.bytes / kBytesPerSecond, work.operations / kOperationsPerSecond,
                    work.tensor_flops / tensor_flops_per_second(work.tensor_format)});
      Row& row = rows_[{step.info.name, step.info.bytes}];
      row = {&step, row.launches + times, std::max(seconds / share, kLeastLaunchSeconds)};
    }
  }

  std::string line(const Row& row) const {
    const KernelInfo& info = row.step->info;
    std::vector<std::string> launch(6, "-");
    if (const auto* kernel = row.step->as<Step::Kernel>()) {
      launch[0] = std::to_string(kernel->tasks);
      launch[1] = std::to_string(kernel->block_threads);
      launch[4] = std::to_string(kernel->shared_bytes);
      if (const auto found = registers_.find(kernel->symbol); found != registers_.end()) {
        launch[2] = std::to_string(found->second.count);
        launch[3] = std::to_string(found->second.spilled_bytes);
        launch[5] = absl::StrFormat(
            "%.0f%%", 100 * occupancy(*kernel, std::max<int64_t>(found->second.count, 1)));
      }
    }
    const KernelWork work = work_of(*row.step);
    return absl::StrFormat("%9.3f %8d %9.1f %8s %7s %9s %7s %7s %9s %9.2f %12.2f %10.3f  %s %s%s\n",
                           1e3 * row.launches * row.seconds, row.launches, 1e6 * row.seconds,
                           launch[0], launch[1], launch[2], launch[3], launch[4], launch[5],
                           1e-6 * info.bytes, 1e-9 * work.tensor_flops, 1e-9 * work.operations,
                           info.name, info.result,
                           info.matmul.empty() ? "" : " (" + info.matmul + ")");
  }

  const KernelWorks& works_;
  const std::map<std::string, Registers> registers_;
  std::map<std::pair<std::string, int64_t>, Row> rows_;
};

}  // namespace

std::string estimate(const Program& program, const KernelWorks& works) {
  return Estimator(program, works).table();
}

}  // namespace weft::gpu
