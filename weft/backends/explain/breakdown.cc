#include "weft/backends/explain/breakdown.h"

#include <map>

#include "weft/backends/steps/kernel_info.h"
#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/passes/analysis/attention.h"
#include "weft/passes/analysis/cost.h"
#include "weft/passes/analysis/trip_count.h"
#include "weft/passes/analysis/views.h"
#include "weft/passes/distribute/distribute.h"
#include "weft/passes/fusion/stages.h"
#include "weft/runtime/base/machine.h"
#include "weft/runtime/base/thread_pool.h"
#include "weft/runtime/client/client.h"

namespace weft::explain {
namespace {

using mlir::Operation;
using mlir::Value;
using namespace stablehlo;

// For guesses, of one core.
constexpr Peak kTypicalPeak = {.gigaflops = 100, .gigabytes = 20};
constexpr double kTypicalGigahertz = 3;

// What its arithmetic is worth in f32 operations, of which a vector holds fewer if they are wide.
double f32_operations_of(ir::FusionOp fusion, const KernelInfo& info) {
  const auto width = [](Value x) { return size_of(ir::dtype_of(x)) / 4.0; };
  Operation* main = main_op_of(fusion);
  if (isa<DotGeneralOp>(main) || !info.matmul.empty() || is_attention(main)) {
    const bool is_narrow = info.matmul.find("bf16") != std::string::npos;
    return info.flops * (is_narrow ? 0.5 : width(main->getOperand(0)));
  }
  double operations = 0;
  for (Operation& op : fusion.getBody().front().without_terminator()) {
    if (is_elementwise(&op)) operations += own_work_of(&op) * width(op.getOperand(0));
    if (isa<ReduceOp>(op)) operations += element_count(op.getOperand(0)) * width(op.getOperand(0));
  }
  return operations;
}

class Collector {
 public:
  Collector(Breakdown& found, const Measurements* measured) : found_(found), measured_(measured) {}

  // `around` holds what the region's launches have in common.
  void add(mlir::Region& region, const Part& around, int64_t groups) {
    for (Operation& op : region.front()) {
      Part part = around;
      part.op = &op;
      if (const std::optional<NotedStep> step = noted_step(&op); step && !around.is_inlined) {
        part.step = step;
        part.is_inlined = !is_launch(&op);
        if (measured_ != nullptr) part.runs = measured_->steps[step->number].launches;
      }
      if (is_launch(&op)) {
        if (part.runs > 0) found_.parts.push_back(std::move(part));
      } else if (auto loop = dyn_cast<WhileOp>(op)) {
        add_loop(loop, std::move(part), groups);
      } else if (auto lanes = dyn_cast<ir::LanesOp>(op)) {
        part.runs *= lanes.count();
        add(lanes.function().getBody(), part, groups * lanes.count());
      } else if (isa<CaseOp>(op)) {
        part.runs /= op.getNumRegions();
        for (mlir::Region& branch : op.getRegions()) add(branch, part, groups);
      }
    }
  }

 private:
  void add_loop(WhileOp op, Part part, int64_t groups) {
    std::optional<LoopCount> count;
    if (const std::optional<int64_t> trips = noted_trip_count(op)) {
      count = {.trips = static_cast<double>(*trips)};
    } else if (measured_ != nullptr && measured_->loops.contains(op.getLoc())) {
      count = measured_->loops.at(op.getLoc());
    }
    const LoopCount taken = count.value_or(LoopCount{.trips = kGuessedTrips});
    const double entries = part.runs;
    part.loops.push_back(&found_.loops.emplace_back(
        Loop{op, taken, count.has_value(), groups, entries * taken.trips / groups}));

    part.is_in_condition = true;
    part.runs = entries * (taken.trips + 1);
    add(op.getCond(), part, groups);
    part.is_in_condition = false;
    part.runs = entries * taken.trips;
    add(op.getBody(), part, groups);
  }

  Breakdown& found_;
  const Measurements* measured_;
};

void share_out_time(std::vector<Part>& parts, const Measurements* measured) {
  std::map<int64_t, double> cycles_by_step;
  for (Part& part : parts) {
    const double cycles = part.runs * cycles_of(part.op);
    part.share_of_step = cycles;
    part.nanoseconds = measured != nullptr ? 0 : cycles / kTypicalGigahertz;
    if (part.step) cycles_by_step[part.step->number] += cycles;
  }
  double profiled = 0;
  for (const auto& [step, cycles] : cycles_by_step)
    profiled += measured != nullptr ? measured->steps[step].nanoseconds : 0;
  for (Part& part : parts) {
    if (!part.step) continue;
    part.share_of_step /= cycles_by_step[part.step->number];
    if (measured == nullptr) continue;
    // A profile's clock slows small launches.
    const double correction = std::min(1.0, measured->nanoseconds / std::max(profiled, 1.0));
    part.nanoseconds =
        part.share_of_step * measured->steps[part.step->number].nanoseconds * correction;
  }
}

// All the memory that a call touches, if temporaries took turns in the place of the largest.
int64_t footprint_of(const Breakdown& found) {
  mlir::func::FuncOp main = found.main;
  int64_t bytes = 0, temporaries = 0;
  for (const Value argument : main.getArguments()) bytes += byte_size(argument);
  for (const Part& part : found.parts) {
    for (const Value result : part.op->getResults())
      temporaries = std::max(temporaries, byte_size(result));
  }
  return bytes + temporaries;
}

void find_floors(Breakdown& found, const Options& options, int devices) {
  const int threads = std::min(found.threads * devices, available_cores());
  const Peak peak = found.has_floor ? measure_peak(threads) : kTypicalPeak;
  const auto time_to_move = [&](double bytes, double written, int64_t footprint) {
    if (!found.has_floor) return bytes / peak.gigabytes;
    const Bandwidth rate = measure_bandwidth(threads, devices * footprint);
    return devices * std::max((bytes - written) / rate.reading, bytes / rate.updating);
  };
  const int64_t footprint = footprint_of(found);
  found.gigabytes = 1 / time_to_move(1, 0, footprint);
  for (Part& part : found.parts) {
    if (part.op->getNumResults() == 0) continue;
    auto fusion = dyn_cast<ir::FusionOp>(part.op);
    const KernelInfo info = fusion ? kernel_info_of(fusion, "", options) : info_of(part.op, "");
    part.bytes = part.runs * info.bytes;
    if (fusion)
      part.arithmetic_floor =
          devices * part.runs * f32_operations_of(fusion, info) / peak.gigaflops;
    const double written = part.runs * bytes_written_by(part.op);
    part.memory_floor = time_to_move(part.bytes, written, part.is_inlined ? info.bytes : footprint);
    if (!found.has_floor) continue;
    // If it beat that, a cache held its data.
    if (part.memory_floor > 1.5 * part.nanoseconds)
      part.memory_floor = time_to_move(part.bytes, written, info.bytes);
    // What a library must do is not known.
    if (auto call = dyn_cast<CustomCallOp>(part.op); call && !call.getHasSideEffect())
      part.arithmetic_floor = part.nanoseconds;
    const double excess = std::max(part.floor() / std::max(part.nanoseconds, 1e-3), 1.0);
    part.arithmetic_floor /= excess;
    part.memory_floor /= excess;
  }
}

}  // namespace

Breakdown::Breakdown(mlir::func::FuncOp main, const Options& options, const Measurements* measured)
    : main(main), has_floor(measured != nullptr && !is_gpu_runtime(options.runtime)) {
  const int devices = std::max(partition_of(main).value_or(Partition()).devices, 1);
  threads = options.threads > 0 ? options.threads : std::max(available_cores() / devices, 1);
  Collector(*this, measured).add(main.getBody(), {}, 1);
  share_out_time(parts, measured);
  find_floors(*this, options, devices);
  unprofiled_nanoseconds = measured != nullptr ? measured->nanoseconds : 0;
  for (Part& part : parts) {
    part.work = part.runs * work_of(part.op);
    work += part.work;
    unprofiled_nanoseconds = std::max(unprofiled_nanoseconds - part.nanoseconds, 0.0);
    for (Loop* loop : part.loops) {
      loop->work += part.work;
      loop->serial_work += part.step && part.step->tasks == 1 ? part.work : 0;
      loop->nanoseconds += part.nanoseconds;
    }
  }
}

llvm::DenseMap<mlir::Location, int64_t> loops_to_count(mlir::func::FuncOp main,
                                                       const Options& options) {
  const Breakdown guessed(main, options, nullptr);
  llvm::DenseMap<mlir::Location, int64_t> groups;
  for (const Loop& loop : guessed.loops) {
    if (!loop.is_counted) groups[loop.op->getLoc()] = loop.groups;
  }
  return groups;
}

int64_t work_of(Operation* launch, bool (*counts)(Operation*)) {
  auto fusion = dyn_cast<ir::FusionOp>(launch);
  int64_t work = 0;
  if (!fusion) {
    for (const Value result : launch->getResults())
      work += counts == nullptr || counts(launch) ? element_count(result) : 0;
    return work;
  }
  for (Operation& op : fusion.getBody().front().without_terminator())
    work += counts == nullptr || counts(&op) ? own_work_of(&op) : 0;
  return work;
}

}  // namespace weft::explain
