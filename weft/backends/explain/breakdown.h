// A call's time, shared out among the launches of a compiled module, those within compiled loops
// too.

#pragma once

#include <deque>
#include <optional>
#include <vector>

#include "weft/backends/explain/loop_counts.h"
#include "weft/backends/steps/step_builder.h"
#include "weft/runtime/profiler/profiler.h"

namespace weft::explain {

// Without them, times are guessed from the work.
struct Measurements {
  double nanoseconds = 0;  // Of a call.
  std::vector<profiler::StepMean> steps;
  LoopCounts loops;
};

struct Loop {
  stablehlo::WhileOp op;
  LoopCount count;
  bool is_counted;
  int64_t groups;          // Of lanes, each of which runs it by itself.
  double steps;            // In a call, of one group.
  double work = 0;         // In a call, of all groups, in element operations.
  double serial_work = 0;  // Of that, in steps that threads do not share.
  double nanoseconds = 0;  // In a call.
};

// One launch, and what all its runs in a call take.
struct Part {
  double floor() const { return std::max(arithmetic_floor, memory_floor); }

  mlir::Operation* op;
  std::vector<Loop*> loops;      // Around it, from the outermost.
  bool is_in_condition = false;  // Of the innermost.
  std::optional<NotedStep> step;
  bool is_inlined = false;  // Its step is a compiled loop.
  double runs = 1;

  double work = 0, bytes = 0;
  double share_of_step = 1, nanoseconds = 0;
  double arithmetic_floor = 0, memory_floor = 0;  // In nanoseconds.
};

struct Breakdown {
  Breakdown(mlir::func::FuncOp main, const Options& options, const Measurements* measured);
  Breakdown(const Breakdown&) = delete;
  Breakdown& operator=(const Breakdown&) = delete;

  mlir::func::FuncOp main;
  int threads;           // Of one device.
  bool has_floor;        // Only a CPU's peak is measured.
  double gigabytes = 0;  // That memory moves in a second.
  double work = 0;
  double unprofiled_nanoseconds = 0;  // Of a call, outside its launches.
  std::vector<Part> parts;
  std::deque<Loop> loops;
};

// Those whose steps depend on data, for LoopCounter.
llvm::DenseMap<mlir::Location, int64_t> loops_to_count(mlir::func::FuncOp main,
                                                       const Options& options);

// The work of a launch's ops in one run, or of those that `counts` accepts.
int64_t work_of(mlir::Operation* launch, bool (*counts)(mlir::Operation*) = nullptr);

}  // namespace weft::explain
