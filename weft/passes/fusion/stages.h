// The inside of a weft.fusion.
//
// Ops that carry a stage number are roots: each of their elements is computed exactly once. The
// other ops are inlined into the roots that read them. The kernel takes one of its `tiles` at a
// time through the stages, in order; a stage is one loop nest, shared by its roots.

#pragma once

#include <optional>
#include <vector>

#include "weft/ir/weft/kernel_ops.h"
#include "weft/passes/analysis/access.h"

namespace weft {

enum class StageKind : uint8_t {
  loop,          // Vectors run along the result.
  row_reduce,    // Vectors run along the reduced dimension.
  accumulate,    // A reduction to which each tile adds its part.
  update,        // dynamic_update_slice, in place.
  matmul,        // A small one, in register tiles.
  large_matmul,  // These share a kernel with nothing but a matmul's epilogue.
  scatter,
  sort,
  solver,  // Of small matrices. Its extent counts them.
  running_total,
  attention,
};

struct RootTraits {
  RootTraits(mlir::Operation* root, IsInlined is_inlined);

  StageKind kind = StageKind::loop;
  int64_t extent = 1;  // What tiles divide: its elements, or the rows of a matrix.
  int64_t groups = 0;  // If it accumulates: tiles within a group must run in order.
  int64_t work = 0;    // In element operations.

  bool stands_alone() const { return kind >= StageKind::large_matmul; }
};

struct Stage {
  StageKind kind;
  int64_t extent, groups, work;
  std::vector<mlir::Operation*> roots;
};

// Runs of tiles that can go to different threads, given the groups of each root. Zero if a tile
// would hold parts of two groups.
int64_t independent_tasks(int64_t tiles, llvm::ArrayRef<int64_t> groups);

int64_t stage_number(mlir::Operation* root);
// For values within a fusion.
bool is_inlined_in_fusion(mlir::Value value);

std::vector<Stage> stages_of(ir::FusionOp fusion);

// Which of a fusion's results may take an operand's memory.
class InPlaceRules {
 public:
  explicit InPlaceRules(ir::FusionOp fusion);

  // The operand that a result updates, and so must share memory with.
  std::optional<int> destination_of(int result) const;
  bool allows(int operand, int result) const;

 private:
  ir::FusionOp fusion_;
  // For each operand, the first stage that may write over it, element for element.
  std::vector<int64_t> free_from_;
};

}  // namespace weft
