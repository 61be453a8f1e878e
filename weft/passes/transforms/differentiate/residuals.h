#pragma once

#include "mlir/IR/IRMapping.h"

#include "weft/passes/analysis/dataflow.h"

namespace weft {

// A backward loop's body is first built as if it could see into the forward body. This finds each
// value that it uses a legal source: an invariant moves in front of the forward loop, a cheap value
// is computed again, and only the rest are stored at every step.
class Residuals {
 public:
  Residuals(mlir::Operation* forward_loop, mlir::Region& backward_body);

  // Values of the forward body. Slices of a scan's xs are among them, though they need no new
  // stack.
  llvm::ArrayRef<mlir::Value> stored() const { return stored_.getArrayRef(); }

  // `loaded` are one step's stored values, available at the builder's place in the backward body.
  void connect(ir::Builder& builder, mlir::ValueRange loaded);

 private:
  struct Recipe {
    llvm::SetVector<mlir::Value> ingredients;  // Not yet stored.
    llvm::DenseSet<mlir::Value> steps;
  };

  bool is_inside(mlir::Value value) const { return value.getParentBlock() == forward_; }
  bool is_free(mlir::Value value) const;
  void find_invariants();
  void plan(mlir::Value value);
  bool add_to_recipe(mlir::Value value, Recipe& recipe) const;
  void hoist(mlir::Value value);
  mlir::Value materialize(ir::Builder& builder, mlir::Value value, mlir::IRMapping& mapping);

  mlir::Operation* loop_;
  mlir::Block* forward_;
  mlir::Region& backward_;
  size_t first_x_;
  llvm::SmallVector<mlir::Value> needed_;
  llvm::DenseSet<mlir::Operation*> invariant_;
  llvm::SetVector<mlir::Value> stored_;
  llvm::DenseSet<mlir::Value> recomputed_;
};

}  // namespace weft
