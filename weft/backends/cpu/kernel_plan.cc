#include "weft/backends/cpu/kernel_plan.h"

#include <numeric>

#include "weft/backends/cpu/attention.h"
#include "weft/backends/cpu/large_matmul.h"
#include "weft/backends/cpu/running_total.h"
#include "weft/backends/cpu/scatter.h"
#include "weft/backends/cpu/solver.h"
#include "weft/passes/target.h"
#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using mlir::Operation;

// Tiles this long hide the latency between stages, and a few of them still fit the first-level
// cache.
constexpr int64_t kTileElements = 2048;
// A matmul loads its right operand, or its accumulators, once for each tile of the kernel.
constexpr int64_t kMatmulRows = 32;
constexpr int64_t kMaxScratchBytes = kCoreCacheBytes * 3 / 4;
constexpr int64_t kMinTasks = 8;

bool are_tiles_long_enough(const KernelPlan& plan) {
  int64_t longest = 0;
  for (const Stage& stage : plan.stages) {
    Operation* root = stage.roots[0];
    const int64_t count = stage.extent / plan.tiles;
    if (auto dot = dyn_cast<stablehlo::DotGeneralOp>(root)) {
      const MatmulLayout layout(dot);
      if (count < std::min(kMatmulRows, layout.accumulates() ? layout.k : layout.m)) return false;
      longest = kTileElements;
    } else if (auto reduce = dyn_cast<stablehlo::ReduceOp>(root)) {
      // Beside other stages, more rows would push their values out of the first-level cache.
      const bool is_alone = llvm::count_if(plan.stages, [&](const Stage& other) {
                              return 8 * other.work > stage.work;
                            }) == 1;
      if (count < (is_alone                              ? kMemoryStreams
                   : stage.kind == StageKind::accumulate ? kMemoryStreams / 2
                                                         : 1))
        return false;
      if (stage.kind == StageKind::loop &&
          count < std::min(contiguous_run(stage), plan.processor.lanes()))
        return false;
      longest = std::max(longest, element_count(root->getOperand(0)) / plan.tiles);
    }
    longest = std::max(longest, count);
  }
  return longest >= kTileElements;
}

// A loop's vectors go only as far as its tile and its contiguous run have in common.
bool cuts_runs_short(const KernelPlan& plan) {
  constexpr int64_t kLongEnough = 256;
  return llvm::any_of(plan.stages, [&](const Stage& stage) {
    if (stage.kind != StageKind::loop && stage.kind != StageKind::update) return false;
    const int64_t count = plan.positions(stage) / plan.tiles, run = plan.run(stage);
    return std::gcd(count, run) < std::min({count, run, kLongEnough});
  });
}

// Replaces tiles that are too short, by as many of a round length as fit and one for the rest.
void choose_ragged_tiles(KernelPlan& plan, int64_t rows, const ScratchPlanner& scratch) {
  constexpr int64_t kMinGain = 4;
  const int64_t even_tiles = plan.tiles;
  for (int64_t each = std::bit_ceil<uint64_t>(kMinGain * rows / even_tiles);
       rows / each >= kMinTasks; each *= 2) {
    if (scratch.lay_out(rows / each).bytes > kMaxScratchBytes) break;
    plan.tiles = rows / each;
    plan.ragged = {rows, each};
    if (are_tiles_long_enough(plan)) break;
  }
  if (plan.ragged && plan.tasks > 1) plan.tasks = plan.tiles + 1;
}

void choose_tiles(KernelPlan& plan) {
  const bool is_parallel = plan.work >= kParallelWork;
  const Stage& first = plan.stages[0];
  int64_t most = plan.fusion.getTiles();
  if (plan.stages.size() == 1 &&
      (first.kind == StageKind::loop || first.kind == StageKind::update)) {
    // Keep the innermost loop whole, or, if there is little else, share it out.
    most = plan.positions(first) / plan.run(first);
    if (most < kMinTasks) {
      if (is_parallel)
        plan.tasks = std::min(plan.work / (kParallelWork / kMinTasks), int64_t{1024});
      return;
    }
  }
  const auto tasks_for = [&](int64_t tiles) { return independent_tasks(tiles, plan.stages); };
  const ScratchPlanner scratch(plan.fusion, plan.stages, kAlignment);
  int64_t best = most;
  for (int64_t tiles : divisors_descending(most)) {
    if (tasks_for(tiles) == 0) continue;
    plan.tiles = tiles;
    plan.scratch = scratch.lay_out(plan.tiles);
    if (tiles < most && plan.scratch.bytes > kMaxScratchBytes) break;
    if (is_parallel && tasks_for(tiles) < std::min(kMinTasks, tasks_for(most))) continue;
    if (cuts_runs_short(plan)) continue;
    best = tiles;
    if (are_tiles_long_enough(plan)) break;
  }
  plan.tiles = best;
  plan.tasks = is_parallel ? tasks_for(best) : 1;
  const bool is_one_loop = plan.stages.size() == 1 && plan.stages[0].kind != StageKind::matmul;
  const bool accumulates =
      llvm::any_of(plan.stages, [](const Stage& stage) { return stage.groups > 0; });
  if (!is_one_loop && !accumulates && !are_tiles_long_enough(plan))
    choose_ragged_tiles(plan, most, scratch);
  plan.scratch = scratch.lay_out(plan.tiles);
}

void plan_stages(KernelPlan& plan) {
  if (!plan.processor.has_explicit_vectors) return choose_tiles(plan);
  for (const Stage& stage : plan.stages) {
    const std::optional<Interleaving> way = Interleaving::of(stage);
    if (way && is_enabled(plan.options, "interleave"))
      plan.interleavings.emplace(stage.roots[0], *way);
  }
  if (plan.stages.size() == 1 && is_enabled(plan.options, "transposes")) {
    const std::optional<Transposition> way = Transposition::of(plan.stages[0], plan.processor);
    // If the result's runs are the only columns, interleaving has wider vectors.
    const Interleaving* other = plan.interleaving(plan.stages[0]);
    if (way && (!other || other->length != way->columns)) {
      plan.transposition = way;
      plan.tiles = way->blocks();
      plan.tasks = plan.work >= kParallelWork ? plan.tiles : 1;
      return;
    }
  }
  choose_tiles(plan);
  if (!plan.ragged && is_enabled(plan.options, "causal"))
    plan.triangle = find_triangle(plan.fusion, plan.tiles, plan.processor.width(4));
  plan.is_causal = plan.triangle.has_value();
  for (const Stage& stage : plan.stages) {
    const bool cuts_a_run =
        plan.positions(stage) % (plan.ragged ? plan.ragged->rows : plan.tiles) != 0;
    if (cuts_a_run || plan.triangle) plan.interleavings.erase(stage.roots[0]);
  }
}

}  // namespace

KernelPlan::KernelPlan(ir::FusionOp fusion, const Processor& processor, const Options& options)
    : fusion(fusion), processor(processor), options(options), stages(stages_of(fusion)) {
  for (const Stage& stage : stages) work += stage.work;
  Operation* first = stages[0].roots[0];
  if (stages[0].kind == StageKind::large_matmul) {
    plan_large_matmul(*this);
  } else if (stages[0].kind == StageKind::solver) {
    plan_solver(*this);
  } else if (auto sort = dyn_cast<stablehlo::SortOp>(first)) {
    const int64_t length = shape_of(sort.getResult(0))[sort.axis()];
    tiles = stages[0].extent / length;
    tasks = work >= kParallelWork ? tiles : 1;
    scratch.bytes = 2 * length * sizeof(int64_t);
  } else if (stages[0].kind == StageKind::scatter) {
    plan_scatter(*this);
  } else if (stages[0].kind == StageKind::running_total) {
    plan_running_total(*this);
  } else if (stages[0].kind == StageKind::attention) {
    plan_attention(*this);
  } else {
    plan_stages(*this);
  }
}

const Interleaving* KernelPlan::interleaving(const Stage& stage) const {
  const auto found = interleavings.find(stage.roots[0]);
  return found == interleavings.end() ? nullptr : &found->second;
}

int64_t KernelPlan::positions(const Stage& stage) const {
  return interleaving(stage) ? stage.extent / interleaving(stage)->length : stage.extent;
}

int64_t KernelPlan::run(const Stage& stage) const {
  return interleaving(stage) ? interleaving(stage)->row : contiguous_run(stage);
}

int64_t vectors_in_flight(const Stage& stage) {
  constexpr int64_t kLongChain = 16;
  return stage.kind == StageKind::loop && stage.work >= kLongChain * stage.extent ? 2 : 1;
}

}  // namespace weft
