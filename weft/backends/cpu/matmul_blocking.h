// The loops of a large matmul, from the outside in:
//
//   block    of the result: one task
//   slab     of the depth. The left operand's part stays in cache, packed if it has to be.
//   panel    of the right operand's columns, packed unless the rows are few
//   band     a few rows across the panel, which the epilogue takes while they are in cache
//   strip    as many of the band's columns as fit in registers
//
// A ragged edge is covered by a last band or panel that overlaps the one before.
//
// The best size of a block depends on the threads, which are known only when the program is loaded.
// So a task's number says the size of its block too, and the step lists the tasks for each count.

#pragma once

#include "weft/backends/cpu/kernel_emitter.h"
#include "weft/backends/cpu/matmul_arithmetic.h"

namespace weft {

struct Blocking {
  // Steps of the depth between two bursts of prefetches.
  static constexpr int64_t kChunk = 64;
  // With no more rows than these, the time goes in reading the right operand.
  static constexpr int64_t kFewRows = 32;
  // More threads than these take the same tasks.
  static constexpr int64_t kMostThreads = 64;

  struct Block {
    int64_t bands, panels;
  };

  Blocking(stablehlo::DotGeneralOp op, const Processor& processor);

  int64_t tasks(Block block) const;
  // Cuts blocks until every thread gets as many, or there are too many for that to matter.
  Block block_for(int64_t threads) const;
  // A task's number is size_number * numbers_per_size + the place of its block. The largest size is
  // 0.
  int64_t size_number(Block block) const;
  int64_t numbers_per_size() const;

  // Whether a slab holds whole runs of the depth. Otherwise it is a part of one.
  bool has_short_runs() const { return run <= slab && run < steps; }
  int64_t slabs_per_run() const { return llvm::divideCeil(run, slab); }

  // Scratch memory, in words. Packing may write up to a vector's steps beyond either end of a slab,
  // and that slack also keeps rows in different cache sets.
  int64_t padded_slab() const { return slab + line; }
  int64_t panel_words() const { return llvm::alignTo((padded_slab() + line) * panel, line); }
  int64_t sum_words() const {
    return llvm::alignTo(band * panel * (slabs > 1 ? block_bands * block_panels : 1), line);
  }
  int64_t left_words() const { return block_bands * band * padded_slab() + line; }

  MatmulLayout layout;
  MatmulArithmetic arithmetic;
  int64_t word_bytes, line;    // The words in a cache line.
  int64_t steps, run, slab;    // In words.
  int64_t band, strip, panel;  // In rows and columns.
  int64_t bands, panels, slabs;
  int64_t block_bands, block_panels;  // Of the largest block.
};

// The part of the result that one task computes.
struct BlockPlace {
  BlockPlace(const KernelContext& k, const Blocking& s);

  IndexExpr matrix;
  mlir::Value first_band, end_band, first_panel, end_panel;
};

}  // namespace weft
