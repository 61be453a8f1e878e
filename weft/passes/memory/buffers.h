// Gives every value of a scheduled function a place in memory.
//
// It first adds a weft.copy wherever a value must appear in a certain buffer: as a loop's carry, a
// branch's or the function's result, or the target of an update in place. It then removes each copy
// whose two sides are never alive at once, by giving them one buffer. Those that remain are needed.

#pragma once

#include <map>
#include <vector>

#include "weft/passes/analysis/liveness.h"
#include "weft/runtime/options.h"
#include "weft/runtime/program/program.h"

namespace weft {

struct BufferPlan {
  Signature signature;
  std::vector<Buffer> buffers;
  std::vector<Liveness::Span> lives;  // Of each buffer.
  std::vector<mlir::DenseElementsAttr> constants;
  int64_t arena_bytes = 0;
  llvm::DenseMap<mlir::Value, int> ids;

  int buffer_of(mlir::Value value) const { return ids.at(strip_reshapes(value)); }
  std::string to_string() const;
};

using BufferPlans = std::map<mlir::Operation*, BufferPlan>;

// For `function`, and for those that it runs in lanes.
BufferPlans plan_buffers(mlir::func::FuncOp function, const Options& options);

// Why the plan needs a copy. Empty for any other op.
std::string reason_for_copy(mlir::Operation* op);

// For each loop, what the passes did to it; for each copy, why it is there.
std::string describe_loops_and_copies(mlir::ModuleOp module);

}  // namespace weft
