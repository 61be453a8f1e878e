#include "weft/backends/cpu/kernel_plan.h"

#include "weft/backends/cpu/large_matmul.h"
#include "weft/runtime/memory.h"
#include "weft/runtime/optimizations.h"

namespace weft {
namespace {

using mlir::Operation;

// Rows this long hide the latency between stages, and a few of them still fit the first-level
// cache.
constexpr int64_t kRowElements = 2048;
// A matmul loads its right operand, or its accumulators, once for each row of the kernel.
constexpr int64_t kMatmulRows = 32;
constexpr int64_t kMaxScratchBytes = 768 << 10;
constexpr int64_t kMinTasks = 8;

bool are_rows_long_enough(const KernelPlan& plan) {
  int64_t longest = 0;
  for (const Stage& stage : plan.stages) {
    Operation* root = stage.roots[0];
    const int64_t count = stage.rows / plan.rows;
    if (auto dot = dyn_cast<stablehlo::DotGeneralOp>(root)) {
      const MatmulLayout layout(dot);
      if (count < std::min(kMatmulRows, layout.accumulates() ? layout.k : layout.m)) return false;
      longest = kRowElements;
    } else if (auto reduce = dyn_cast<stablehlo::ReduceOp>(root)) {
      // Beside other stages, more lines would push their values out of the first-level cache.
      const bool is_alone = llvm::count_if(plan.stages, [&](const Stage& other) {
                              return 8 * other.work > stage.work;
                            }) == 1;
      if (count < (is_alone                              ? kMemoryStreams
                   : stage.kind == StageKind::accumulate ? kMemoryStreams / 2
                                                         : 1))
        return false;
      if (stage.kind == StageKind::loop &&
          count < std::min(contiguous_run(stage), plan.target.lanes()))
        return false;
      longest = std::max(longest, element_count(root->getOperand(0)) / plan.rows);
    }
    longest = std::max(longest, count);
  }
  return longest >= kRowElements;
}

void choose_rows(KernelPlan& plan) {
  const bool is_parallel = plan.work >= kParallelWork;
  const Stage& first = plan.stages[0];
  int64_t most = plan.fusion.getRows();
  if (plan.stages.size() == 1 &&
      (first.kind == StageKind::loop || first.kind == StageKind::update)) {
    // Keep the innermost loop whole, or, if there is little else, share it out.
    most = first.rows / contiguous_run(first);
    if (most < kMinTasks) {
      if (is_parallel)
        plan.tasks = std::min(plan.work / (kParallelWork / kMinTasks), int64_t{1024});
      return;
    }
  }
  const auto tasks_for = [&](int64_t rows) { return independent_tasks(rows, plan.stages); };
  const ScratchPlanner scratch(plan.fusion, plan.stages, kAlignment);
  int64_t best = most;
  for (int64_t rows : divisors_descending(most)) {
    if (tasks_for(rows) == 0) continue;
    plan.rows = rows;
    plan.scratch = scratch.lay_out(plan.rows);
    if (rows < most && plan.scratch.bytes > kMaxScratchBytes) break;
    if (is_parallel && tasks_for(rows) < std::min(kMinTasks, tasks_for(most))) continue;
    best = rows;
    if (are_rows_long_enough(plan)) break;
  }
  plan.rows = best;
  plan.tasks = is_parallel ? tasks_for(best) : 1;
  plan.scratch = scratch.lay_out(plan.rows);
}

}  // namespace

KernelPlan::KernelPlan(ir::FusionOp fusion, const Target& target, const Options& options)
    : fusion(fusion), target(target), options(options), stages(stages_of(fusion)) {
  for (const Stage& stage : stages) work += stage.work;
  Operation* first = stages[0].roots[0];
  if (stages[0].kind == StageKind::large_matmul) {
    plan_large_matmul(*this);
  } else if (auto sort = dyn_cast<stablehlo::SortOp>(first)) {
    const int64_t length = shape_of(sort.getResult(0))[sort.axis()];
    rows = stages[0].rows / length;
    tasks = work >= kParallelWork ? rows : 1;
    scratch.bytes = 2 * length * sizeof(int64_t);
  } else if (stages[0].kind != StageKind::scatter) {
    choose_rows(*this);
    if (is_enabled(options, "causal") && target.has_explicit_vectors)
      triangle = find_triangle(fusion, rows, target.width(4));
  }
}

int64_t vectors_in_flight(const Stage& stage) {
  constexpr int64_t kLongChain = 16;
  return stage.kind == StageKind::loop && stage.work >= kLongChain * stage.rows ? 2 : 1;
}

}  // namespace weft
