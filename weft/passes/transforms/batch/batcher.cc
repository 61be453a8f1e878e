// Which values are batched, and the batching of control flow and effects.

#include "weft/passes/transforms/batch/batcher.h"

#include "llvm/Support/SaveAndRestore.h"
#include "mlir/IR/IRMapping.h"

#include "weft/ir/expr.h"

namespace weft {
namespace {

using namespace ir;
using namespace stablehlo;
using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;

// The loop or branch whose lanes go separate ways if this use is batched.
Operation* decided_by(mlir::OpOperand& use) {
  Operation* user = use.getOwner();
  if (llvm::isa<CaseOp>(user)) return user;
  auto loop = llvm::dyn_cast<WhileOp>(user->getParentOp());
  return loop && user == &loop.getCond().front().back() ? loop : nullptr;
}

}  // namespace

Batcher::Batcher(Builder& builder, mlir::Region& region, int64_t size, bool will_differentiate)
    : b(builder), size(size), will_differentiate_(will_differentiate) {
  find_batched(region);
}

void Batcher::find_batched(mlir::Region& region) {
  Values pending;
  auto mark = [&](ValueRange values) {
    llvm::copy_if(values, std::back_inserter(pending),
                  [&](Value value) { return batched_.insert(value).second; });
  };
  mark(region.getArguments());
  while (!pending.empty()) {
    for (mlir::OpOperand& use : pending.pop_back_val().getUses()) {
      Operation* user = use.getOwner();
      if (user == &region.front().back()) continue;
      mark(fed_by(use));
      // A lane that is switched off must not keep an inner loop running, so that loop needs a
      // predicate for each lane too.
      if (Operation* masked = decided_by(use)) {
        masked->walk([&](WhileOp loop) { mark(results_and_arguments(loop)); });
      }
      for (Operation* outer = user->getParentOp(); outer != region.getParentOp();
           outer = outer->getParentOp()) {
        if (!llvm::isa<ScanOp, WhileOp, CaseOp, CheckpointOp>(outer))
          mark(results_and_arguments(outer));
      }
    }
  }
}

bool Batcher::any_batched(ValueRange values) const {
  return llvm::any_of(values, [&](Value value) { return is_batched(value); });
}

bool Batcher::needs_batching(Operation* op) const {
  if (any_batched(op->getOperands()) || any_batched(op->getResults()) ||
      any_batched(captured_by(op)))
    return true;
  return mask_ && llvm::isa<ScanOp, WhileOp, CaseOp, CheckpointOp, PrintOp, CheckOp>(op) &&
         (holds_while(op) || !effects_of(op).empty());
}

Values Batcher::copies_of(ValueRange values) const {
  return llvm::map_to_vector(values, [&](Value value) { return copy_of(value); });
}

Value Batcher::lanes_of(Value value) {
  if (is_batched(value)) return copy_of(value);
  const Value lanes = b.broadcast(copy_of(value), with_lanes(shape_of(value)));
  return splat_value(value) ? lanes : block_idle_cotangents(lanes);
}

Values Batcher::lanes_of(ValueRange values) {
  return llvm::map_to_vector(values, [&](Value value) { return lanes_of(value); });
}

// The copies, with lanes where the model is batched.
Values Batcher::shaped_like(ValueRange values, ValueRange models) {
  Values copies;
  for (auto [value, model] : llvm::zip_equal(values, models)) {
    copies.push_back(is_batched(model) ? lanes_of(value) : copy_of(value));
  }
  return copies;
}

Value Batcher::per_lane_select(Value predicate, Value on_true, Value on_false) {
  return b.select(b.broadcast_in_dim(predicate, shape_of(on_true), kLanes), on_true, on_false);
}

Value Batcher::within_mask(Value predicate) {
  return mask_ ? b.binary<AndOp>(mask_, predicate) : predicate;
}

Value Batcher::block_idle_cotangents(Value lanes) {
  if (!will_differentiate_ || !mask_ || !is_inexact(dtype_of(lanes))) return lanes;
  return per_lane_select(mask_, lanes, b.unary<StopGradientOp>(lanes));
}

Value Batcher::clear_idle_lanes(Value lanes) {
  return will_differentiate_ && mask_ ? per_lane_select(mask_, lanes, b.zeros_like(lanes)) : lanes;
}

Operation* Batcher::rebuild(Operation* op, ValueRange operands) {
  mlir::IRMapping mapping;
  for (Value captured : captured_by(op)) mapping.map(captured, copy_of(captured));
  Operation* copy = b.clone(*op, mapping);
  copy->setOperands(operands);
  for (auto [result, original] : llvm::zip(copy->getResults(), op->getResults())) {
    if (is_batched(original))
      result.setType(type_of(original).clone(with_lanes(shape_of(original))));
  }
  return copy;
}

void Batcher::run(mlir::Region& region, ValueRange arguments) {
  for (auto [argument, copy] : llvm::zip_equal(region.getArguments(), arguments))
    copies_[argument] = copy;
  for (Operation& op : region.front().without_terminator()) {
    if (skip_effects_ && llvm::isa<PrintOp, CheckOp>(op)) continue;
    b.setLoc(op.getLoc());
    const Values results = visit(&op);
    for (auto [result, copy] : llvm::zip_equal(op.getResults(), results)) copies_[result] = copy;
  }
}

// What the region returns, with lanes, when only those in `mask` are switched on.
Values Batcher::run_masked(mlir::Region& region, ValueRange arguments, Value mask) {
  const llvm::SaveAndRestore masked(mask_, mask);
  Values captures = captured_by(region.getParentOp());
  llvm::erase_if(captures, [&](Value value) { return !is_batched(value); });
  const Values outside = copies_of(captures);
  for (Value value : captures) copies_[value] = block_idle_cotangents(copy_of(value));
  run(region,
      llvm::map_to_vector(arguments, [&](Value value) { return block_idle_cotangents(value); }));
  const Values results = lanes_of(returned_by(region));
  for (auto [value, copy] : llvm::zip(captures, outside)) copies_[value] = copy;
  return results;
}

Values Batcher::visit(Operation* op) {
  if (!needs_batching(op)) return rebuild(op, copies_of(op->getOperands()))->getResults();
  if (auto scan = llvm::dyn_cast<ScanOp>(op)) return visit_scan(scan);
  if (auto loop = llvm::dyn_cast<WhileOp>(op)) return visit_while(loop);
  if (auto branches = llvm::dyn_cast<CaseOp>(op)) return visit_case(branches);
  if (auto custom = llvm::dyn_cast<CustomVjpOp>(op)) return visit_custom_vjp(custom);
  if (auto checkpoint = llvm::dyn_cast<CheckpointOp>(op)) {
    return build_checkpoint(b, [&] {
      run(checkpoint.getBody(), {});
      return shaped_like(returned_by(checkpoint.getBody()), op->getResults());
    });
  }
  if (auto check = llvm::dyn_cast<CheckOp>(op)) {
    const Expr fails = ~Expr(b, lanes_of(check.getPredicate()));
    const Expr any_fails(b, b.reduce(within_mask(fails), kLanes, Combiner::kOr));
    return rebuild(op, (~any_fails).value())->getResults();
  }
  if (!any_batched(captured_by(op))) {
    if (std::optional<Values> results = apply_batch_rule(*this, op)) return *results;
  }
  return lane_by_lane(op);
}

// Any op at all, as a scan over the lanes.
Values Batcher::lane_by_lane(Operation* op) {
  const llvm::SetVector<Value> inputs(llvm::from_range,
                                      join_values(op->getOperands(), captured_by(op)));
  Values varying;
  llvm::copy_if(inputs, std::back_inserter(varying),
                [&](Value value) { return is_batched(value); });
  const bool is_masked = mask_ && llvm::isa<PrintOp>(op);
  Values xs = copies_of(varying);
  if (is_masked) xs.push_back(b.convert(mask_, i32));
  return b.scan({}, xs, size, [&](ValueRange slices) {
    mlir::IRMapping mapping;
    for (Value input : inputs) mapping.map(input, copy_of(input));
    mapping.map(varying, slices);
    auto one_lane = [&]() -> Values { return b.clone(*op, mapping)->getResults(); };
    if (!is_masked) return one_lane();
    return b.case_of(slices.back(), 2,
                     [&](int64_t is_on) { return is_on ? one_lane() : Values(); });
  });
}

Values Batcher::visit_scan(ScanOp op) {
  mlir::Region& body = op.getBody();
  auto swap_lanes_and_steps = [&](Values stacks, ValueRange models) {
    for (auto [stack, model] : llvm::zip(stacks, models)) {
      if (is_batched(model)) stack = b.move_dim(stack, 0, 1);
    }
    return stacks;
  };
  const Values inits = shaped_like(op.getInits(), op.carries());
  const Values xs = swap_lanes_and_steps(copies_of(op.getXs()), op.getXs());
  auto step = [&](ValueRange arguments) {
    run(body, arguments);
    return shaped_like(returned_by(body), op.getResults());
  };
  const Values results = b.scan(inits, xs, op.getLength(), step, op.getReverse(), op.getUnroll());
  const ValueRange all = results;
  return join_values(all.take_front(inits.size()),
                     swap_lanes_and_steps(Values(all.drop_front(inits.size())), op.ys()));
}

// With a predicate for each lane, this is the form that JAX emits: the loop runs while any lane
// does, and a lane that has finished keeps its carries.
Values Batcher::visit_while(WhileOp op) {
  const Value predicate = returned_by(op.getCond())[0];
  const bool per_lane = mask_ || is_batched(predicate);
  auto running = [&](ValueRange carries) {
    run(op.getCond(), carries);
    return per_lane ? within_mask(lanes_of(predicate)) : copy_of(predicate);
  };
  auto condition = [&](ValueRange carries) {
    return Values{per_lane ? b.reduce(running(carries), kLanes, Combiner::kOr) : running(carries)};
  };
  auto step = [&](ValueRange carries) {
    if (!per_lane) {
      run(op.getBody(), carries);
      return shaped_like(returned_by(op.getBody()), op.getResults());
    }
    const bool skipped = std::exchange(skip_effects_, true);
    const Value mask = running(carries);
    skip_effects_ = skipped;
    Values next = run_masked(op.getBody(), carries, mask);
    for (auto [value, carry] : llvm::zip(next, carries))
      value = per_lane_select(mask, value, carry);
    return next;
  };
  const Values results =
      b.while_loop(shaped_like(op->getOperands(), op.getResults()), condition, step);
  if (!results.empty())
    results[0].getDefiningOp()->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  return results;
}

Values Batcher::visit_case(CaseOp op) {
  const int64_t count = op->getNumRegions();
  if (!is_batched(op.getIndex())) {
    return b.case_of(copy_of(op.getIndex()), count, [&](int64_t i) {
      run(op->getRegion(i), {});
      return shaped_like(returned_by(op->getRegion(i)), op.getResults());
    });
  }
  // Every branch runs, and each lane keeps the results of its own.
  const Expr index(b, copy_of(op.getIndex()));
  Values results =
      run_masked(op->getRegion(count - 1), {}, within_mask((index < 0) | (index >= count - 1)));
  for (int64_t i = 0; i < count - 1; ++i) {
    const Value chosen = eq(index, i);
    for (auto [result, value] :
         llvm::zip(results, run_masked(op->getRegion(i), {}, within_mask(chosen)))) {
      result = per_lane_select(chosen, value, result);
    }
  }
  return results;
}

Values Batcher::visit_custom_vjp(CustomVjpOp op) {
  const Values outputs = lanes_of(op.getOutputs());
  auto custom = CustomVjpOp::create(b, ValueRange(outputs).getTypes(), outputs,
                                    copies_of(op.getInputs()), op.getRefusalAttr());
  b.build_region(custom.getPullback(), custom.getResultTypes(), [&](ValueRange cotangents) {
    run(op.getPullback(), cotangents);
    Values results = lanes_of(returned_by(op.getPullback()));
    for (auto [result, input] : llvm::zip(results, op.getInputs())) {
      if (!is_batched(input)) result = b.sum(clear_idle_lanes(result), kLanes);
    }
    return results;
  });
  return custom.getResults();
}

void expand_vmap(VmapOp op, bool will_differentiate) {
  Builder b(op);
  Values results;
  if (op.getSize() == 0) {
    for (Value result : op.getResults()) results.push_back(b.zeros_like(result));
  } else {
    Batcher batcher(b, op.getBody(), op.getSize(), will_differentiate);
    batcher.run(op.getBody(), op.getInputs());
    results = batcher.lanes_of(returned_by(op.getBody()));
  }
  op->replaceAllUsesWith(results);
  op.erase();
}

}  // namespace weft
