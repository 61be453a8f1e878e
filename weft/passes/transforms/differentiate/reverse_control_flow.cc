// Reverse rules of loops, branches, checkpoints and custom derivatives.

#include "weft/ir/expr.h"
#include "weft/ir/location.h"
#include "weft/passes/transforms/differentiate/residuals.h"
#include "weft/passes/transforms/differentiate/reverse.h"

namespace weft {
namespace {

using namespace ir;
using namespace stablehlo;
using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;

// Copies a region's ops to here. Its prints and checks have had their effect already.
Values run_again(Builder& b, mlir::Region& region, mlir::IRMapping mapping = {}) {
  for (Operation& op : region.front().without_terminator()) {
    Operation* copy = b.clone(op, mapping);
    copy->setLoc(backward_location(op.getLoc()));
    for (Operation* effect : effects_of(copy)) effect->erase();
  }
  return llvm::map_to_vector(returned_by(region),
                             [&](Value value) { return mapping.lookupOrDefault(value); });
}

void custom_vjp_rule(Sweep& s, CustomVjpOp op) {
  if (op.getRefusal()) return s.activity.refuse(op, *op.getRefusal());
  Values contributions;
  const Values g = s.cotangents_or_zeros(op.getResults());
  for (Operation* outer :
       ops_built(s.b, [&] { contributions = s.b.inline_region(op.getPullback(), g); })) {
    outer->walk([](Operation* inner) { inner->setLoc(backward_location(inner->getLoc())); });
  }
  for (Value& contribution : contributions) contribution = stable_alias(s.b, contribution);
  s.add(op.getInputs(), contributions);
}

// The barrier keeps CSE from merging the second run into the first, and by taking the cotangents
// too, keeps it from being scheduled before it is needed.
void checkpoint_rule(Sweep& s, CheckpointOp op) {
  Values captures = captured_by(op), g = s.cotangents(op.getResults());
  llvm::erase_if(captures, [](Value value) { return splat_value(value).has_value(); });
  Values operands = captures;
  llvm::copy_if(g, std::back_inserter(operands), [](Value value) { return bool(value); });
  s.through(g, [&] {
    auto barrier = OptimizationBarrierOp::create(s.b, ValueRange(operands).getTypes(), operands);
    mlir::IRMapping mapping;
    mapping.map(captures, barrier->getResults());
    return run_again(s.b, op.getBody(), mapping);
  });
}

// The backward branch runs the forward one again, so nothing is kept for a branch not taken.
void case_rule(Sweep& s, CaseOp op) {
  const Values captures = s.activity.active_captures(op);
  const Values totals = s.b.case_of(op.getIndex(), op.getNumRegions(), [&](int64_t branch) {
    Sweep inner(s.b, s.activity);
    inner.set(captures, s.cotangents(captures));
    inner.through(s.cotangents(op.getResults()),
                  [&] { return run_again(s.b, op.getBranches()[branch]); });
    return inner.cotangents_or_zeros(captures);
  });
  s.set(captures, totals);
}

// What the backward loops of scan and while share. They carry the cotangents of the active carries,
// followed by the running totals of those of the captured values.
class BackwardLoop {
 public:
  BackwardLoop(Sweep& sweep, Operation* loop)
      : s_(sweep),
        loop_(loop),
        carries_(sweep.activity.active_carries(loop)),
        captures_(sweep.activity.active_captures(loop)) {}

  Values inits() const {
    return s_.cotangents_or_zeros(
        join_values(pick_values(loop_->getResults(), carries_), captures_));
  }

  // One step. `arguments` are the carried values and then the cotangents of the results at `ys`; it
  // returns the carried values and then the cotangents of `xs`.
  Values step(ValueRange arguments, DimsRef ys = {}, ValueRange xs = {}) const {
    mlir::Region& body = body_of(loop_);
    Sweep inner(s_.b, s_.activity);
    inner.set(captures_, arguments.slice(carries_.size(), captures_.size()));
    inner.add(pick_values(returned_by(body), carries_), arguments.take_front(carries_.size()));
    inner.add(pick_values(returned_by(body), ys), arguments.take_back(ys.size()));
    inner.run(s_.activity.active_ops(body.front()));
    return inner.cotangents_or_zeros(
        join_values(pick_values(body.getArguments(), carries_), captures_, xs));
  }

  void finish(ValueRange results) const {
    s_.set(captures_, results.slice(carries_.size(), captures_.size()));
    s_.add(pick_values(loop_->getOperands(), carries_), results.take_front(carries_.size()));
  }

 private:
  Sweep& s_;
  Operation* loop_;
  Dims carries_;
  Values captures_;
};

// The stack of each value over the scan's steps. Those that it lacks become new ys.
Values stack_in_scan(Sweep& s, ScanOp op, ValueRange values) {
  mlir::Block& body = op.getBody().front();
  llvm::SmallVector<mlir::Type> types(op.getResultTypes());
  auto is_x = [&](Value value) {
    return llvm::is_contained(body.getArguments().drop_front(op.carry_count()), value);
  };
  auto y_position = [&](Value value) -> size_t {
    const ValueRange ys = body.back().getOperands().drop_front(op.carry_count());
    return op.carry_count() + (llvm::find(ys, value) - ys.begin());
  };
  for (Value value : values) {
    if (is_x(value) || y_position(value) < types.size()) continue;
    body.back().insertOperands(types.size(), value);
    types.push_back(type_of(value).clone(join(op.getLength(), shape_of(value))));
  }
  Builder b(op);
  auto wider = ScanOp::create(b, types, op.getInits(), op.getXs(), op.getLength(), op.getReverse(),
                              op.getUnroll());
  const Values stacks = llvm::map_to_vector(values, [&](Value value) -> Value {
    if (is_x(value))
      return wider->getOperand(llvm::cast<mlir::BlockArgument>(value).getArgNumber());
    return wider->getResult(y_position(value));
  });
  wider.getBody().takeBody(op.getBody());
  s.replace(op, wider.getResults().take_front(op.getNumResults()));
  return stacks;
}

void scan_rule(Sweep& s, ScanOp op) {
  Builder& b = s.b;
  if (op.getLength() == 0) return s.add(op.getInits(), s.cotangents(op.carries()));
  const BackwardLoop loop(s, op);
  Dims ys = dim_range(op.carry_count(), op.getNumResults());
  llvm::erase_if(ys, [&](int64_t i) { return !s.cotangent(op.getResult(i)); });
  const ValueRange slices = op.getBody().getArguments().drop_front(op.carry_count());
  const Dims xs = s.activity.active_positions(slices);

  const Values results = b.scan(
      loop.inits(), s.cotangents(pick_values(op.getResults(), ys)), op.getLength(),
      [&](ValueRange arguments) { return loop.step(arguments, ys, pick_values(slices, xs)); },
      !op.getReverse(), op.getUnroll());
  loop.finish(results);
  s.add(pick_values(op.getXs(), xs), ValueRange(results).take_back(xs.size()));

  auto backward = results[0].getDefiningOp<ScanOp>();
  mlir::Block& body = backward.getBody().front();
  s.activity.erase_dead_ops(backward.getBody().front());
  Residuals residuals(op, backward.getBody());
  const Values loaded = llvm::map_to_vector(residuals.stored(), [&](Value value) -> Value {
    return body.addArgument(value.getType(), value.getLoc());
  });
  Builder at_start(&body.front());
  residuals.connect(at_start, loaded);
  backward.getXsMutable().append(stack_in_scan(s, op, residuals.stored()));
}

Values step_offsets(Builder& b, Value step, Value stack) {
  Values offsets(rank_of(stack), b.zeros_like(step));
  offsets[0] = step;
  return offsets;
}

// Gives the loop more carries, and returns their results: the number of steps that it took, and a
// stack of each value. The stacks are not cleared, so steps not taken cost nothing.
Values stack_in_while(Sweep& s, WhileOp op, ValueRange values, int64_t max_steps) {
  Builder b(op);
  Values inits = {b.scalar(i64, 0)};
  for (Value value : values)
    inits.push_back(b.empty(type_of(value).clone(join(max_steps, shape_of(value)))));
  const Values operands = join_values(op->getOperands(), inits);
  auto wider = WhileOp::create(b, ValueRange(operands).getTypes(), operands);
  wider->setDiscardableAttrs(op->getDiscardableAttrDictionary());
  for (auto [region, original] : llvm::zip(wider->getRegions(), op->getRegions())) {
    region.takeBody(original);
    for (Value init : inits) region.addArgument(init.getType(), b.getLoc());
  }

  Operation* terminator = &wider.getBody().front().back();
  b.setInsertionPoint(terminator);
  const ValueRange added = wider.getBody().getArguments().take_back(inits.size());
  Values next = {Expr(b, added[0]) + 1};
  for (auto [stack, value] : llvm::zip(added.drop_front(), values)) {
    const Value row = b.reshape(value, join(1, shape_of(value)));
    next.push_back(b.dynamic_update_slice(stack, row, step_offsets(b, added[0], stack)));
  }
  terminator->insertOperands(terminator->getNumOperands(), next);
  s.replace(op, wider.getResults().drop_back(inits.size()));
  return wider.getResults().take_back(inits.size());
}

void while_rule(Sweep& s, WhileOp op) {
  Builder& b = s.b;
  const auto max_steps = op->getAttrOfType<mlir::IntegerAttr>(kMaxSteps);
  if (!max_steps || max_steps.getInt() < 1) {
    return s.activity.refuse(
        op,
        "reverse-mode differentiation cannot pass through a while loop whose number of steps "
        "is unknown; give while_loop a max_steps, or use scan");
  }
  const BackwardLoop loop(s, op);
  Value step;
  // The last carry counts down from the number of steps taken, which is connected below.
  const Values results = b.while_loop(
      join_values(loop.inits(), b.scalar(i64, 0)),
      [&](ValueRange carried) { return Values{Expr(b, carried.back()) > 0}; },
      [&](ValueRange carried) {
        step = Expr(b, carried.back()) - 1;
        return join_values(loop.step(carried.drop_back()), step);
      });
  loop.finish(results);

  auto backward = results[0].getDefiningOp<WhileOp>();
  backward->setDiscardableAttr(kMaxSteps, max_steps);
  s.activity.erase_dead_ops(backward.getBody().front());
  Residuals residuals(op, backward.getBody());
  const Values stacks = stack_in_while(s, op, residuals.stored(), max_steps.getInt());
  backward->setOperand(results.size() - 1, stacks[0]);
  Builder at_start(step.getDefiningOp()->getNextNode());
  Values loaded;
  for (Value stack : ValueRange(stacks).drop_front()) {
    const DimsRef shape = shape_of(stack).drop_front();
    const Value row =
        at_start.dynamic_slice(stack, step_offsets(at_start, step, stack), join(1, shape));
    loaded.push_back(at_start.reshape(row, shape));
  }
  residuals.connect(at_start, loaded);
}

}  // namespace

void add_control_flow_rules(Rules& rules) {
  rules.add(custom_vjp_rule, checkpoint_rule, case_rule, scan_rule, while_rule);
}

}  // namespace weft
