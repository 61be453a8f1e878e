// Counts the steps of loops that end by their data, in a copy of the program that reports each
// test.

#pragma once

#include <chrono>
#include <memory>
#include <vector>

#include "llvm/ADT/DenseMap.h"

#include "weft/ir/ops.h"

namespace weft::explain {

struct LoopCount {
  double trips = 0;       // Each time that it is entered; of a group of lanes, if it was split.
  int64_t lanes = 1;      // That run in step, if it goes on while any of them is active.
  double idle_share = 0;  // Of those lanes' steps.
};

// By a loop's location, which the passes keep.
using LoopCounts = llvm::DenseMap<mlir::Location, LoopCount>;

class LoopCounter {
 public:
  // `groups` has the loops to count, and the groups of lanes that each was split into. They are
  // found in `module`, whose transforms are resolved, and get calls that report here.
  LoopCounter(mlir::ModuleOp module, const llvm::DenseMap<mlir::Location, int64_t>& groups);
  ~LoopCounter();
  LoopCounter(const LoopCounter&) = delete;
  LoopCounter& operator=(const LoopCounter&) = delete;

  // Reporting makes a tiny step many times slower, so the program is then cancelled.
  void stop_after(std::chrono::nanoseconds time);

  LoopCounts counts() const;

  struct Tally;

 private:
  struct Counted {
    std::shared_ptr<Tally> tests, lanes;
  };

  std::shared_ptr<Tally> add_tally(int64_t lanes, int64_t groups);

  std::vector<std::shared_ptr<Tally>> tallies_;
  llvm::DenseMap<mlir::Location, Counted> loops_;
};

}  // namespace weft::explain
