// How values reach one another through ops and regions, for the passes that transform functions.

#pragma once

#include "weft/ir/builder.h"
#include "weft/ir/weft/transform_ops.h"

namespace weft {

// The results and block arguments that `use` feeds directly. A loop's predicate and a branch's
// index feed everything that they decide.
ir::Values fed_by(mlir::OpOperand& use);

ir::Values results_and_arguments(mlir::Operation* op);

// The values from above that the regions of `op` use, each once.
ir::Values captured_by(mlir::Operation* op);

// The prints, checks and calls with side effects that running `op` may perform.
llvm::SmallVector<mlir::Operation*> effects_of(mlir::Operation* op);
// Whether it is or contains a while loop, and so might not end if run needlessly.
bool holds_while(mlir::Operation* op);

// Whether it is in a function that `weft.lanes` calls, and so becomes a part of one kernel. Assumes
// that `inline` has run.
bool is_in_lanes(mlir::Operation* op);

// Lets a loop's body and users read a carry that never changes straight from its initial value.
void bypass_unchanged_carries(mlir::Operation* loop);

inline mlir::Region& body_of(mlir::Operation* loop) { return loop->getRegions().back(); }
size_t carry_count(mlir::Operation* loop);

// Replaces the loop by one with a further, last carry. `step` makes its next value, at the end of
// the body.
stablehlo::WhileOp add_carry(stablehlo::WhileOp loop, mlir::Value init,
                             llvm::function_ref<mlir::Value(ir::Builder&, mlir::Value)> step);

ir::Values build_checkpoint(ir::Builder& builder, llvm::function_ref<ir::Values()> body);

// The values at `positions`.
ir::Values pick_values(mlir::ValueRange values, ir::DimsRef positions);
ir::Values join_values(mlir::ValueRange a, mlir::ValueRange b, mlir::ValueRange c = {});

}  // namespace weft
