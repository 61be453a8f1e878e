// How a fusion runs on a CPU: how many tiles it is cut into, how those are shared between threads,
// and where values wait between stages. All of it follows from shapes, never from the number of
// threads.

#pragma once

#include "weft/backends/cpu/interleave.h"
#include "weft/backends/cpu/processor.h"
#include "weft/backends/cpu/transpose.h"
#include "weft/backends/emit/tiles.h"
#include "weft/passes/fusion/triangle.h"
#include "weft/runtime/options.h"
#include "weft/runtime/program/program.h"

namespace weft {

// A core reads memory fastest from about this many places at once.
inline constexpr int64_t kMemoryStreams = 8;

struct KernelPlan {
  KernelPlan(ir::FusionOp fusion, const Processor& processor, const Options& options);

  // What a loop's lanes take one each of, and how many of those make its innermost loop.
  int64_t positions(const Stage& stage) const;
  int64_t run(const Stage& stage) const;
  // Null if the stage is not interleaved.
  const Interleaving* interleaving(const Stage& stage) const;

  ir::FusionOp fusion;
  const Processor& processor;
  const Options& options;
  std::vector<Stage> stages;
  int64_t work = 0;
  int64_t tiles = 1;
  // If the rows that tiles are made of have no good divisor, a last and shorter tile follows those.
  struct Ragged {
    int64_t rows, rows_each;
  };
  std::optional<Ragged> ragged;
  // Each task is a run of tiles. With one tile and several tasks, each is a part of the only loop.
  int64_t tasks = 1;
  // Of a large matmul or a scatter that threads share. Each of its tasks is one of `tiles`.
  std::vector<Step::Kernel::Tasks> tasks_by_threads;
  ScratchLayout scratch;
  // If a tile of the kernel is a part of a masked matrix, and the stages can stop at its diagonal.
  std::optional<Triangle> triangle;
  bool is_causal = false;  // By that, or as attention.
  // Of a kernel that is one loop. A tile is then one of its blocks.
  std::optional<Transposition> transposition;
  std::map<mlir::Operation*, Interleaving> interleavings;  // By a stage's first root.
};

// A long chain of arithmetic waits for its own results, unless two are interleaved. More than two
// slow the kernels that stream from memory.
int64_t vectors_in_flight(const Stage& stage);

}  // namespace weft
