// Decides along which dimension each value of a function is split between the devices.

#pragma once

#include "llvm/ADT/MapVector.h"

#include "weft/passes/analysis/lane_analysis.h"

namespace weft {

// In place of a dimension: every device has all of the value.
inline constexpr int kWhole = kAllLanes;

// Splits spread from constraints and manual computations: forwards to whatever can follow an
// operand, and then backwards to whatever all its readers want split alike. No decision is undone.
class Propagation {
 public:
  Propagation(mlir::func::FuncOp function, int64_t devices);

  int dim_of(mlir::Value value) const {
    const auto* found = dims_.find(value);
    return found == dims_.end() ? kWhole : found->second;
  }
  // How its reader needs it, which may not be how it is.
  int wanted_by(mlir::OpOperand& use) const;

  const llvm::MapVector<mlir::Value, int>& split_values() const { return dims_; }
  // Whether the op sums over a split dimension, so that each device gets a part of its value.
  bool is_partial(mlir::Operation* op) const;

 private:
  void forwards(mlir::Operation* op);
  void backwards(mlir::Operation* op);
  OperandDims operand_dims_for(mlir::Operation* op, int dim) const;
  bool split_results(mlir::Operation* op, int dim, mlir::OpOperand* following = nullptr);
  int wanted_by_all_readers(mlir::ValueRange values) const;
  void assign(mlir::Value value, int dim);

  const int64_t devices_;
  llvm::MapVector<mlir::Value, int> dims_;
  llvm::DenseMap<mlir::Operation*, llvm::SmallVector<int>> operand_dims_;
};

}  // namespace weft
