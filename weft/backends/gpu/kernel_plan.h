// How a fusion runs on a GPU. All of it follows from shapes, so every GPU gives the same bits.

#pragma once

#include "weft/backends/emit/tiles.h"
#include "weft/passes/fusion/triangle.h"
#include "weft/runtime/options.h"

namespace weft::gpu {

// An H100's. Launches are cut to fill at least these.
inline constexpr int64_t kMultiprocessors = 132;

// The shared memory that a block may have on each GPU that --target names.
struct Architecture {
  const char* name;
  int64_t shared_bytes;
};
inline constexpr Architecture kArchitectures[] = {{"sm_80", 163 << 10},
                                                  {"sm_86", 99 << 10},
                                                  {"sm_87", 163 << 10},
                                                  {"sm_89", 99 << 10},
                                                  {"sm_90", 227 << 10}};

// Without such a target, what every GPU has.
int64_t shared_memory_limit(const Options& options);

struct Launch {
  int64_t blocks = 1, threads = 1;
  // For each block's own use: shared memory or, if that is too small, a part of the arena.
  int64_t block_bytes = 0;
};

// A transpose that changes the innermost dimension goes through square tiles in shared memory, so
// that both its reads and its writes coalesce.
struct Tiling {
  static constexpr int64_t kSide = 32;
  static constexpr int64_t kPitch = kSide + 1;  // A column then lies in all the banks.

  stablehlo::TransposeOp op;
  int64_t read_dim, written_dim;  // Of the result: innermost in the operand, and in itself.
  ir::Dims tiles;                 // How many, along each dimension.
};

// Stages stop at the next multiple of this beyond the diagonal of a causal mask.
inline constexpr int64_t kTriangleUnit = 32;

struct KernelPlan {
  // With `given_threads`, it is for one block of so many, within a larger kernel.
  KernelPlan(ir::FusionOp fusion, const Options& options, int64_t given_threads = 0);

  ir::FusionOp fusion;
  std::vector<Stage> stages;
  Launch launch;
  int64_t width = 1;  // The most elements that a thread takes at once.
  // A flat kernel has one stage, which the whole grid shares. In the others, each block takes a run
  // of tiles through the stages.
  bool is_flat = false;
  int64_t tiles = 1;
  // At the start of the block's memory. What a stage needs for itself comes after it.
  ScratchLayout scratch;
  std::optional<Triangle> triangle;
  std::optional<Tiling> tiling;
};

// Whether each result comes from one thread, which needs no other.
bool is_pointwise(const Stage& stage);
// The results of a pointwise stage.
int64_t position_count(const Stage& stage);
// How many of `count` positions a thread takes at once. `run` of them are contiguous.
int64_t width_for(const KernelPlan& plan, const Stage& stage, int64_t count, int64_t run,
                  int64_t threads);

}  // namespace weft::gpu
