// The graph that a thread is building.

#pragma once

#include "weft/core/internal/graph.h"
#include "weft/ir/builder.h"
#include "weft/ir/import/parse.h"

namespace weft::detail {

class Trace {
 public:
  // Runs `function` with this as the thread's trace, to make @main.
  Trace(std::span<const Parameter> parameters, TensorFunction function, int devices);

  // There must be one.
  static Trace& current();

  // Placed at the end of the innermost function, and located at the user's call.
  ir::Builder& builder();

  // A concrete tensor becomes a hidden operand of @main.
  mlir::Value value_of(const Tensor& tensor);
  ir::Values values_of(const Tensors& tensors);
  llvm::SmallVector<mlir::Type> types_of(const Tensors& tensors) const;
  Tensor wrap(mlir::Value value, bool weak = false) const;
  Tensors wrap(mlir::ValueRange values) const;

  // The value, split between the devices along `axis` unless that is negative.
  mlir::Value shard(mlir::Value value, int axis);

  // The body of a region, whose tensors are valid only inside it.
  ir::Values in_region(mlir::ValueRange arguments, TensorFunction function);
  // The same, in a region that no op owns yet: if the user's function throws, nothing is left of
  // it.
  std::unique_ptr<mlir::Region> trace_region(mlir::TypeRange arguments, TensorFunction function);

  // False if this was asked before. Values within regions may be freed, so they always are first.
  bool is_first_conversion(mlir::Value value, DType dtype);

  bool is_open(uint64_t frame) const { return llvm::is_contained(frames_, frame); }
  mlir::ModuleOp module() const { return *module_; }
  mlir::func::FuncOp main() const { return main_; }
  const Closure& closure() const { return closure_; }

 private:
  class Frame;

  const int devices_;
  std::unique_ptr<mlir::MLIRContext> context_;
  ir::OwningModule module_;
  mlir::func::FuncOp main_;
  ir::Builder builder_;
  llvm::SmallVector<uint64_t> frames_;
  Closure closure_;
  llvm::DenseMap<const TensorImpl*, mlir::Value> captured_;
  llvm::DenseSet<std::pair<mlir::Value, int>> conversions_;
};

template <typename T>
T value_or_fail(absl::StatusOr<T> result) {
  fail_if_error(result.status());
  return *std::move(result);
}

}  // namespace weft::detail
