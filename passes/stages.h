// The inside of a weft.fusion.
//
// Ops that carry a stage number are roots: each of their elements is computed exactly once. The
// other ops are inlined into the roots that read them. The kernel takes one of its `rows` at a time
// through the stages, in order; a stage is one loop nest, shared by its roots.

#ifndef WEFT_PASSES_STAGES_H_
#define WEFT_PASSES_STAGES_H_

#include <optional>
#include <vector>

#include "weft/ir/kernel_ops.h"
#include "weft/passes/access.h"

namespace weft {

inline constexpr llvm::StringLiteral kStageAttribute = "weft.stage";
// Waking a second thread and moving data to its cache costs about as much as this many element
// operations, which take some five microseconds.
inline constexpr int64_t kParallelWork = 1 << 17;

enum class StageKind : uint8_t {
  loop,          // Vectors run along the result.
  row_reduce,    // Vectors run along the reduced dimension.
  accumulate,    // A reduction to which each row adds its part.
  update,        // dynamic_update_slice, in place.
  matmul,        // A small one, in register tiles.
  large_matmul,  // These three share a kernel with nothing but a matmul's epilogue.
  scatter,
  sort,
};

struct RootTraits {
  RootTraits(mlir::Operation* root, IsInlined is_inlined);

  StageKind kind = StageKind::loop;
  int64_t rows = 1;    // The most that its work can be cut into.
  int64_t groups = 0;  // If it accumulates: rows within a group must run in order.
  int64_t work = 0;    // In element operations.

  bool stands_alone() const { return kind >= StageKind::large_matmul; }
};

struct Stage {
  StageKind kind;
  int64_t rows, groups, work;
  std::vector<mlir::Operation*> roots;
};

// Runs of rows that can go to different threads, given the groups of each root. Zero if a row would
// hold parts of two groups.
int64_t independent_tasks(int64_t rows, llvm::ArrayRef<int64_t> groups);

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

#endif  // WEFT_PASSES_STAGES_H_
