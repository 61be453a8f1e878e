#include "weft/backends/cpu/kernel_plan.h"

#include <numeric>

#include "weft/backends/cpu/large_matmul.h"
#include "weft/runtime/memory.h"
#include "weft/runtime/optimizations.h"

namespace weft {
namespace {

using mlir::Operation;
using mlir::Value;

// Rows this long hide the latency between stages, and a few of them still fit the first-level
// cache.
constexpr int64_t kRowElements = 2048;
// A matmul loads its right operand, or its accumulators, once for each row of the kernel.
constexpr int64_t kMatmulRows = 32;
constexpr int64_t kMaxScratchBytes = 768 << 10;
constexpr int64_t kMinTasks = 8;

llvm::SmallVector<int64_t> divisors_descending(int64_t n) {
  llvm::SmallVector<int64_t> large, small;
  for (int64_t d = 1; d * d <= n; ++d) {
    if (n % d != 0) continue;
    large.push_back(n / d);
    if (d * d != n) small.push_back(d);
  }
  large.append(small.rbegin(), small.rend());
  return large;
}

// For each root's value that must wait in scratch memory, the last stage to read it.
llvm::DenseMap<Value, size_t> last_readers(const KernelPlan& plan) {
  llvm::DenseMap<Value, size_t> last;
  for (auto [number, stage] : llvm::enumerate(plan.stages)) {
    for (Operation* root : stage.roots) {
      for_each_leaf(root, is_inlined_in_fusion, [&](Value leaf, Access) {
        if (leaf.getDefiningOp() && !llvm::is_contained(stage.roots, leaf.getDefiningOp()))
          last[leaf] = number;
      });
    }
  }
  for (Value result : ir::returned_by(plan.fusion->getRegion(0))) last.erase(result);
  return last;
}

// A value takes over the memory of one of its size that has been read for the last time.
void lay_out_scratch(KernelPlan& plan, const llvm::DenseMap<Value, size_t>& last_readers) {
  struct Slot {
    int64_t offset, bytes;
    size_t last_reader;
  };
  llvm::SmallVector<Slot> slots;
  plan.scratch_bytes = 0;
  for (auto [number, stage] : llvm::enumerate(plan.stages)) {
    for (Operation* root : stage.roots) {
      for (Value value : root->getResults()) {
        if (!last_readers.contains(value)) continue;
        const int64_t bytes = llvm::alignTo(byte_size(value) / plan.rows, kAlignment);
        Slot* slot = llvm::find_if(
            slots, [&](Slot s) { return s.bytes == bytes && s.last_reader < number; });
        if (slot == slots.end()) {
          slot = &slots.emplace_back(
              Slot{std::exchange(plan.scratch_bytes, plan.scratch_bytes + bytes), bytes});
        }
        slot->last_reader = last_readers.at(value);
        plan.scratch_offsets[value] = slot->offset;
      }
    }
  }
}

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
  const auto tasks_for = [&](int64_t rows) {
    int64_t tasks = rows;
    for (const Stage& stage : plan.stages) {
      if (stage.groups == 0) continue;
      if (stage.groups % rows != 0 && rows % stage.groups != 0) return int64_t{0};
      tasks = std::gcd(tasks, stage.groups);
    }
    return tasks;
  };
  const llvm::DenseMap<Value, size_t> stored = last_readers(plan);
  int64_t best = most;
  for (int64_t rows : divisors_descending(most)) {
    if (tasks_for(rows) == 0) continue;
    plan.rows = rows;
    lay_out_scratch(plan, stored);
    if (rows < most && plan.scratch_bytes > kMaxScratchBytes) break;
    if (is_parallel && tasks_for(rows) < std::min(kMinTasks, tasks_for(most))) continue;
    best = rows;
    if (are_rows_long_enough(plan)) break;
  }
  plan.rows = best;
  plan.tasks = is_parallel ? tasks_for(best) : 1;
  lay_out_scratch(plan, stored);
}

std::optional<Triangle> usable_triangle(const KernelPlan& plan) {
  std::optional<Triangle> triangle = find_triangle(plan.fusion);
  if (!triangle) return triangle;
  const int64_t all_lines = triangle->size / triangle->columns;
  const bool fits = all_lines % plan.rows == 0 && triangle->lines % (all_lines / plan.rows) == 0 &&
                    triangle->lines > all_lines / plan.rows &&
                    triangle->columns % plan.target.width(4) == 0;
  return fits ? triangle : std::nullopt;
}

}  // namespace

int64_t contiguous_run(const Stage& stage) {
  int64_t run = 0;
  for (Operation* root : stage.roots)
    run = std::gcd(run, contiguous_run(root, is_inlined_in_fusion));
  return run;
}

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
    scratch_bytes = 2 * length * sizeof(int64_t);
  } else if (stages[0].kind != StageKind::scatter) {
    choose_rows(*this);
    if (is_enabled(options, "causal") && target.has_explicit_vectors)
      triangle = usable_triangle(*this);
  }
}

}  // namespace weft
