#include "weft/backends/gpu/kernel_plan.h"

#include <bit>
#include <numeric>

#include "weft/backends/emit/solvers.h"
#include "weft/backends/emit/stage_emitter.h"
#include "weft/backends/gpu/stages.h"
#include "weft/runtime/base/optimizations.h"
#include "weft/runtime/gpu/kernel_abi.h"

namespace weft::gpu {
namespace {

using mlir::Operation;
using mlir::Value;
using namespace stablehlo;

constexpr int64_t kFlatThreads = 128;
// With this many, each thread can still have all of its 255 registers.
constexpr int64_t kMaxThreads = 256;
// Beyond this, threads take several turns, and their numbers still fit 32 bits.
constexpr int64_t kMaxFlatBlocks = 1 << 22;
// Gives each thread of a block one vector.
constexpr int64_t kTileElements = 1024;
// A matmul loads its right operand, or its accumulators, once for each tile of the kernel. That is
// worth nearly all the shared memory; other kernels do better with several blocks at a time.
constexpr int64_t kMatmulRows = 32;
constexpr int64_t kSpareBytes = 3 << 10, kScratchBytes = 32 << 10;

bool has_matmul(const KernelPlan& plan) {
  return !plan.fusion->getRegion(0).getOps<DotGeneralOp>().empty();
}

// Sixteen bytes of the narrowest type, unless that makes more than 32 of the widest.
int64_t widest_access(ir::FusionOp fusion) {
  int64_t narrowest = 8, widest = 1;
  for (Value tensor : boundary_of(fusion)) {
    if (element_count(tensor) <= 1) continue;
    const int64_t bytes = size_of(ir::dtype_of(tensor));
    narrowest = std::min(narrowest, std::max<int64_t>(bytes, 2));
    widest = std::max(widest, bytes);
  }
  return std::min(kBufferAlignment / narrowest, 2 * kBufferAlignment / widest);
}

int64_t threads_for(int64_t items) {
  return std::clamp<int64_t>(std::bit_ceil<uint64_t>(items), kWarpSize, kMaxThreads);
}

// Whether element i of `op` goes to element i of a root.
bool is_read_in_step(Operation* op) {
  if (op->hasAttr(kStageAttribute)) return true;
  Operation* user = *op->user_begin();
  return (is_elementwise(user) || isa<ReshapeOp>(user)) && is_read_in_step(user);
}

int64_t innermost_dim(Value tensor) {
  int64_t d = ir::rank_of(tensor) - 1;
  while (d > 0 && shape_of(tensor)[d] == 1) --d;
  return d;
}

std::optional<Tiling> find_tiling(ir::FusionOp fusion, const Stage& stage) {
  if (stage.kind != StageKind::loop) return std::nullopt;
  for (TransposeOp op : fusion.getBody().getOps<TransposeOp>()) {
    if (element_count(op) != stage.extent || ir::rank_of(op) < 2 || !is_read_in_step(op)) continue;
    const ir::DimsRef order = op.getPermutation();
    Tiling tiling{op, llvm::find(order, innermost_dim(op.getOperand())) - order.begin(),
                  innermost_dim(op), ir::Dims(shape_of(op))};
    int64_t &across = tiling.tiles[tiling.read_dim], &down = tiling.tiles[tiling.written_dim];
    if (&across == &down || std::min(across, down) < Tiling::kSide / 2) continue;
    for (int64_t* size : {&across, &down}) *size = llvm::divideCeil(*size, Tiling::kSide);
    return tiling;
  }
  return std::nullopt;
}

void plan_flat(KernelPlan& plan) {
  const Stage& stage = plan.stages[0];
  int64_t items = 0;
  if (stage.kind == StageKind::scatter) {
    items = scatter_threads(plan);
  } else if (stage.kind == StageKind::solver) {
    items = stage.extent * solver_columns(stage.roots[0]);
  } else if ((plan.tiling = find_tiling(plan.fusion, stage))) {
    plan.launch = {product(plan.tiling->tiles), kMaxThreads,
                   Tiling::kSide * Tiling::kPitch * size_of(ir::dtype_of(plan.tiling->op))};
    return;
  } else {
    // Enough to hide the latency of memory on all multiprocessors.
    constexpr int64_t kBusyThreads = 1 << 16;
    const int64_t count = position_count(stage);
    plan.width = width_for(plan, stage, count, contiguous_run(stage), kBusyThreads);
    items = count / plan.width;
  }
  plan.launch = {std::clamp<int64_t>(llvm::divideCeil(items, kFlatThreads), 1, kMaxFlatBlocks),
                 kFlatThreads};
}

// The most elements that one stage handles in a tile. Zero if a matmul wants the tiles longer.
int64_t longest_stage(const KernelPlan& plan, int64_t tiles) {
  int64_t longest = 0;
  for (const Stage& stage : plan.stages) {
    Operation* root = stage.roots[0];
    longest = std::max(longest, stage.extent / tiles);
    if (auto dot = dyn_cast<DotGeneralOp>(root)) {
      const MatmulLayout layout(dot);
      if (stage.extent / tiles < std::min(kMatmulRows, layout.accumulates() ? layout.k : layout.m))
        return 0;
      longest = std::max(longest, element_count(dot) / tiles * std::max<int64_t>(layout.k / 8, 1));
    } else if (isa<ReduceOp>(root)) {
      longest = std::max(longest, element_count(root->getOperand(0)) / tiles);
    }
  }
  return longest;
}

void plan_tiles(KernelPlan& plan, bool is_one_block, int64_t shared_bytes) {
  const auto blocks_for = [&](int64_t tiles) { return independent_tasks(tiles, plan.stages); };
  const ScratchPlanner scratch(plan.fusion, plan.stages, kBufferAlignment);
  const int64_t most = plan.tiles = plan.fusion.getTiles();
  const int64_t most_bytes =
      has_matmul(plan) && !is_one_block ? shared_bytes - kSpareBytes : kScratchBytes;
  int64_t work = 0;
  for (const Stage& stage : plan.stages) work += stage.work;
  const int64_t least_blocks =
      is_one_block
          ? 1
          : std::min({kMultiprocessors, blocks_for(most), work / (16 * kTileElements) + 1});
  for (int64_t tiles : divisors_descending(most)) {
    if (blocks_for(tiles) < least_blocks) continue;
    if (tiles < most && scratch.lay_out(tiles).bytes > most_bytes) break;
    plan.tiles = tiles;
    if (!is_one_block && longest_stage(plan, tiles) >= kTileElements) break;
  }
  plan.scratch = scratch.lay_out(plan.tiles);
  const int64_t longest = longest_stage(plan, plan.tiles);
  plan.launch = {blocks_for(plan.tiles),
                 longest == 0 ? kMaxThreads : threads_for(longest / plan.width),
                 plan.scratch.bytes + kMaxThreads / kWarpSize * int64_t{sizeof(double)}};
}

void plan_sort(KernelPlan& plan) {
  auto sort = cast<SortOp>(plan.stages[0].roots[0]);
  const int64_t length = shape_of(sort.getResult(0))[sort.axis()];
  plan.tiles = plan.stages[0].extent / length;
  plan.launch = {plan.tiles, threads_for(length / 2), length * sort_position_bytes(length)};
}

}  // namespace

int64_t shared_memory_limit(const Options& options) {
  const auto* found = std::ranges::find(kArchitectures, options.target, &Architecture::name);
  return found == std::end(kArchitectures) ? kPortableSharedBytes : found->shared_bytes;
}

bool is_pointwise(const Stage& stage) {
  if (stage.kind == StageKind::row_reduce)
    return !commutative_combiner(cast<ReduceOp>(stage.roots[0]));
  return stage.kind == StageKind::loop || stage.kind == StageKind::update;
}

int64_t position_count(const Stage& stage) {
  return stage.kind == StageKind::update ? stage.extent
                                         : element_count(stage.roots[0]->getResult(0));
}

int64_t width_for(const KernelPlan& plan, const Stage& stage, int64_t count, int64_t run,
                  int64_t threads) {
  if (stage.kind == StageKind::row_reduce) return 1;
  // One long run may leave a few elements over, and the vectors still start aligned.
  const bool has_one_run = plan.is_flat && run == count && count >= kTileElements;
  int64_t width = has_one_run ? plan.width : std::gcd(plan.width, std::gcd(count, run));
  // A thread that reduces runs for long, so more threads are worth more than wider ones.
  if (llvm::any_of(stage.roots, llvm::IsaPred<ReduceOp>)) {
    while (width > 1 && count / width < threads) width /= 2;
  }
  return width;
}

KernelPlan::KernelPlan(ir::FusionOp fusion, const Options& options, int64_t given_threads)
    : fusion(fusion), stages(stages_of(fusion)) {
  if (given_threads != 1) width = widest_access(fusion);
  const Stage& first = stages[0];
  // Alone, a sum over columns needs no tiles: each thread takes whole columns.
  is_flat = stages.size() == 1 &&
            (is_pointwise(first) || first.kind == StageKind::scatter ||
             first.kind == StageKind::accumulate || first.kind == StageKind::solver);
  if (first.kind == StageKind::sort) {
    plan_sort(*this);
  } else if (!is_flat) {
    plan_tiles(*this, given_threads != 0, shared_memory_limit(options));
    if (is_enabled(options, "causal")) triangle = find_triangle(fusion, tiles, kTriangleUnit);
  } else if (given_threads == 0) {
    plan_flat(*this);
  }
  launch.block_bytes = llvm::alignTo(launch.block_bytes, kBufferAlignment);
  if (given_threads != 0) launch = {1, given_threads, launch.block_bytes};
}

}  // namespace weft::gpu
