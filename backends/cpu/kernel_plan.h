// How a fusion runs on a CPU: how many rows it is cut into, how those are shared between threads,
// and where values wait between stages. All of it follows from shapes, never from the number of
// threads.

#ifndef WEFT_BACKENDS_CPU_KERNEL_PLAN_H_
#define WEFT_BACKENDS_CPU_KERNEL_PLAN_H_

#include "weft/backends/cpu/target.h"
#include "weft/backends/emit/rows.h"
#include "weft/passes/triangle.h"
#include "weft/runtime/options.h"

namespace weft {

// A core reads memory fastest from about this many places at once.
inline constexpr int64_t kMemoryStreams = 8;

struct KernelPlan {
  KernelPlan(ir::FusionOp fusion, const Target& target, const Options& options);

  ir::FusionOp fusion;
  const Target& target;
  const Options& options;
  std::vector<Stage> stages;
  int64_t work = 0;
  int64_t rows = 1;
  // Each task is a run of rows. With one row and several tasks, each is a part of the only loop.
  int64_t tasks = 1;
  ScratchLayout scratch;
  // If a row of the kernel is a part of a masked matrix, and the stages can stop at its diagonal.
  std::optional<Triangle> triangle;
};

// A long chain of arithmetic waits for its own results, unless two are interleaved. More than two
// slow the kernels that stream from memory.
int64_t vectors_in_flight(const Stage& stage);

}  // namespace weft

#endif  // WEFT_BACKENDS_CPU_KERNEL_PLAN_H_
