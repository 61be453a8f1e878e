// What a back end tells the passes of the machine that its kernels run on.

#pragma once

#include <cstdint>
#include <optional>

#include "mlir/IR/Operation.h"

namespace weft {

// The cache of a CPU's core, as fusion plans for it. It is not measured, so that every machine
// forms the same kernels. Only a large matmul is blocked for the real one.
inline constexpr int64_t kCoreCacheBytes = 1 << 20;

// A grid's generated matmul gives each block a square of the result with this side.
inline constexpr int64_t kGridTileSide = 64;

// The defaults are a CPU's.
struct Target {
  // Whether the back end takes whole an op that has an expansion: a convolution, a matmul of mixed
  // types, top_k, attention.
  bool (*accepts)(mlir::Operation* op) = [](mlir::Operation*) { return false; };

  // What a tile may hold between the stages of a kernel.
  int64_t tile_bytes = kCoreCacheBytes / 2;
  // A merge may not leave a large kernel fewer independent tiles than this.
  int64_t min_parallel_tiles = 8;

  // If it runs many slow threads rather than a few with vectors: how many fill it.
  struct Grid {
    int64_t blocks, threads;
    int64_t multiprocessors;  // A block runs on one.
  };
  std::optional<Grid> grid;

  // Small kernels that nothing waits for then go last, where they can share a launch.
  bool has_expensive_launches = false;

  // Whether the runtime's vector sort, and its top-k, run where the kernels do.
  bool has_vector_sort = true;

  // NCCL adds f16 and bf16 as they are. MPI does not know them.
  bool sums_narrow_floats_across_devices = false;

  struct Matmuls {
    // Large ones go to a library, which also adds a bias and a residual. Otherwise they are
    // generated, and any loop can be their epilogue.
    bool use_library = false;
    bool convert_operands = false;   // As they load them, at no cost.
    bool narrow_in_library = false;  // Large ones of bf16 or i8 go to oneDNN, for its use of AMX.
    bool pack_operands = true;       // A small one reads its right operand faster in strips.
  };
  Matmuls matmuls;
};

}  // namespace weft
