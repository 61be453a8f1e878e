#include "weft/backends/cpu/solver.h"

#include "weft/backends/emit/solvers.h"
#include "weft/passes/analysis/cost.h"

namespace weft {
namespace {

// A tile is some matrices by some columns, of which one or the other fill the lanes. The last tile
// along each overlaps the one before.
struct Grid {
  explicit Grid(const KernelPlan& plan) : matrices(plan.stages[0].extent) {
    // Fewer lanes than these do not repay gathering them.
    constexpr int64_t kMinLanes = 4;
    mlir::Operation* op = plan.stages[0].roots[0];
    const int64_t lanes = plan.processor.width(1, ir::dtype_of(op->getResult(0)));
    columns = solver_columns(op);
    if (columns < kMinLanes && matrices >= kMinLanes) {
      matrix_lanes = std::min<int64_t>(std::bit_floor<uint64_t>(matrices), lanes);
    } else {
      column_lanes = std::min<int64_t>(std::bit_floor<uint64_t>(columns), lanes);
    }
  }

  int64_t across() const { return llvm::divideCeil(columns, column_lanes); }
  int64_t tiles() const { return llvm::divideCeil(matrices, matrix_lanes) * across(); }

  int64_t matrices, columns, matrix_lanes = 1, column_lanes = 1;
};

IndexExpr part_of(const KernelContext& k, const IndexExpr& number, int64_t size, int64_t lanes) {
  const IndexExpr first =
      size % lanes == 0 ? number * lanes
                        : k.nest.variable(k.b.min(k.nest.value_of(number * lanes), size - lanes),
                                          {0, size - lanes});
  return first + k.nest.lanes(lanes);
}

}  // namespace

void plan_solver(KernelPlan& plan) {
  plan.tiles = Grid(plan).tiles();
  plan.tasks = plan.work >= kParallelWork ? plan.tiles : 1;
}

void emit_solvers(const KernelContext& k, const Stage& stage) {
  const Grid grid(k.plan);
  const IndexExpr group = k.nest.space().floor_div(k.tile, grid.across());
  const IndexExpr matrix = part_of(k, group, grid.matrices, grid.matrix_lanes);
  emit_solver(k, stage.roots[0], matrix,
              part_of(k, k.tile - group * grid.across(), grid.columns, grid.column_lanes));
}

}  // namespace weft
