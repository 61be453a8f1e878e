// Reverse mode. A sweep visits ops from last to first, and each op's rule turns the cotangents of
// its results into contributions to those of its operands. The rules emit ordinary ops, so their
// output can be differentiated again.

#pragma once

#include "weft/passes/transforms/differentiate/activity.h"

namespace weft {

// The cotangents of `watched`, built at the builder's place. Loops on the way gain results.
mlir::FailureOr<ir::Values> pull_back(ir::Builder& builder, mlir::ValueRange outputs,
                                      mlir::ValueRange watched, mlir::ValueRange seeds);

// The value, under a name that stays valid if a sweep replaces the loop that makes it.
mlir::Value stable_alias(ir::Builder& builder, mlir::Value value);

class Sweep {
 public:
  using Value = mlir::Value;
  using ValueRange = mlir::ValueRange;

  Sweep(ir::Builder& builder, Activity& activity) : b(builder), activity(activity) {}

  void run(llvm::ArrayRef<mlir::Operation*> ops);

  // Null while it is zero.
  Value cotangent(Value value) const { return cotangents_.lookup(value); }
  ir::Values cotangents(ValueRange values) const;
  Value cotangent_or_zeros(Value value);
  ir::Values cotangents_or_zeros(ValueRange values);

  // `contribution` is built only if `value` is active.
  void add(Value value, llvm::function_ref<Value()> contribution);
  void add(ValueRange values, ValueRange contributions);
  // For a contribution that touches few elements: `update` adds it to the cotangent in place.
  void update(Value value, llvm::function_ref<Value(Value)> update);
  void set(ValueRange values, ValueRange cotangents);

  // Differentiates, in place of an op, others that compute the same: `build` makes them from the
  // op's operands. Only what the derivative needs of them survives simplification.
  void through(ValueRange cotangents, llvm::function_ref<ir::Values()> build);
  // The same with its expansion, which is how an op without a rule is differentiated.
  void through_expansion(mlir::Operation* op);
  // Replaces a forward op whose cotangents have been used.
  void replace(mlir::Operation* op, ValueRange results);

  ir::Builder& b;
  Activity& activity;

 private:
  void visit(mlir::Operation* op);

  llvm::DenseMap<Value, Value> cotangents_;
};

// The rules, by op name.
class Rules {
 public:
  template <typename... Op>
  void add(void (*... rules)(Sweep&, Op)) {
    (rules_.try_emplace(Op::getOperationName(),
                        [rules](Sweep& s, mlir::Operation* op) { rules(s, llvm::cast<Op>(op)); }),
     ...);
  }
  // False if there is none.
  bool apply(Sweep& sweep, mlir::Operation* op) const;

 private:
  llvm::StringMap<std::function<void(Sweep&, mlir::Operation*)>> rules_;
};

void add_custom_call_rules(Rules& rules);
void add_complex_rules(Rules& rules);
void add_linalg_rules(Rules& rules);
void add_layout_rules(Rules& rules);
void add_indexing_rules(Rules& rules);
void add_product_rules(Rules& rules);
void add_reduction_rules(Rules& rules);
void add_control_flow_rules(Rules& rules);
void add_collective_rules(Rules& rules);

}  // namespace weft
