#pragma once

#include "weft/passes/analysis/dataflow.h"

namespace weft {

using Ops = llvm::SmallVector<mlir::Operation*>;

// The values that need a derivative: the floats that both depend on a watched value and reach an
// output. Everything else has a zero that is never built.
class Activity {
 public:
  // `watched` are results in one block, and not empty.
  Activity(mlir::ValueRange watched, mlir::ValueRange outputs);

  // Takes in new ops of one block, which lead from active values to `outputs`.
  void extend(llvm::ArrayRef<mlir::Operation*> ops, mlir::ValueRange outputs);
  void add(mlir::Value value) { active_.insert(value); }
  // Replaces and erases `op`.
  void replace(mlir::Operation* op, mlir::ValueRange results);

  // Rules leave ops that nothing uses, whose operands must not be taken for residuals.
  void erase_dead_ops(mlir::Block& block);

  bool contains(mlir::Value value) const { return active_.contains(value); }
  bool has_active_result(mlir::Operation* op) const;
  ir::Dims active_positions(mlir::ValueRange values) const;
  // The positions of the carries that are active before, during or after the loop's steps.
  ir::Dims active_carries(mlir::Operation* loop) const;
  // The values from above whose derivatives pass through the regions of `op`.
  ir::Values active_captures(mlir::Operation* op) const;
  // In order, and without the terminator.
  Ops active_ops(mlir::Block& block) const;

  // Reports an op that has no derivative, and remembers the failure.
  void refuse(mlir::Operation* op, const llvm::Twine& message);
  bool failed() const { return failed_; }

 private:
  void erase(mlir::Operation* op);
  void check_no_bypass(ir::CustomVjpOp op, const llvm::DenseSet<mlir::Value>& varied);

  llvm::DenseSet<mlir::Value> active_;
  llvm::DenseSet<mlir::Value> watched_;
  bool failed_ = false;
};

// The ops that `build` adds at the builder's place.
Ops ops_built(ir::Builder& builder, llvm::function_ref<void()> build);

}  // namespace weft
