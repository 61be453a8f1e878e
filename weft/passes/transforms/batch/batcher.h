// Batching: turns ops on one lane into ops on all lanes at once.

#pragma once

#include <optional>

#include "weft/passes/analysis/dataflow.h"

namespace weft {

// Replaces the op, which holds no weft.vmap, weft.pullback or weft.pushforward. If the result will
// be differentiated, lanes that a loop or branch has switched off are kept from putting NaNs into
// the derivative.
void expand_vmap(ir::VmapOp op, bool will_differentiate);

inline constexpr int64_t kLanes = 0;  // The dimension that holds them.

// Copies a region op by op. A value that differs between lanes is "batched": its copy has the
// lanes as a new first dimension. The rest are copied as they are, and shared by all lanes.
// Functions take the original values and give copies.
class Batcher {
 public:
  using Value = mlir::Value;
  using ValueRange = mlir::ValueRange;

  // The region's arguments are batched.
  Batcher(ir::Builder& builder, mlir::Region& region, int64_t size, bool will_differentiate);

  // Copies the ops. What the region returns can then be looked up.
  void run(mlir::Region& region, ValueRange arguments);

  bool is_batched(Value value) const { return batched_.contains(value); }
  bool any_batched(ValueRange values) const;
  Value copy_of(Value value) const { return copies_.lookup_or(value, value); }
  ir::Values copies_of(ValueRange values) const;
  // The copy, broadcast to the lanes if it is shared.
  Value lanes_of(Value value);
  ir::Values lanes_of(ValueRange values);
  ir::Dims with_lanes(ir::DimsRef shape) const { return ir::join(size, shape); }

  // A copy of `op` with these operands, and with lanes on each batched result.
  mlir::Operation* rebuild(mlir::Operation* op, ValueRange operands);
  template <typename Op>
  Op rebuild(Op op, ValueRange operands) {
    return llvm::cast<Op>(rebuild(op.getOperation(), operands));
  }

  // These take copies. A lane that is switched off computes on whatever it holds; the first keeps
  // its cotangent out of the derivative, and the second its values.
  Value block_idle_cotangents(Value lanes);
  Value clear_idle_lanes(Value lanes);

  ir::Builder& b;
  const int64_t size;

 private:
  void find_batched(mlir::Region& region);
  bool needs_batching(mlir::Operation* op) const;
  ir::Values visit(mlir::Operation* op);
  ir::Values lane_by_lane(mlir::Operation* op);
  ir::Values shaped_like(ValueRange values, ValueRange models);
  Value per_lane_select(Value predicate, Value on_true, Value on_false);
  Value within_mask(Value predicate);
  ir::Values run_masked(mlir::Region& region, ValueRange arguments, Value mask);

  ir::Values visit_scan(ir::ScanOp op);
  ir::Values visit_while(stablehlo::WhileOp op);
  ir::Values visit_case(stablehlo::CaseOp op);
  ir::Values visit_custom_vjp(ir::CustomVjpOp op);

  const bool will_differentiate_;
  llvm::DenseSet<Value> batched_;
  llvm::DenseMap<Value, Value> copies_;
  Value mask_;  // The lanes that are switched on; null if all are.
  bool skip_effects_ = false;
};

// The batched results of an op without control flow; nothing if it has no rule for this case.
std::optional<ir::Values> apply_batch_rule(Batcher& batcher, mlir::Operation* op);

}  // namespace weft
