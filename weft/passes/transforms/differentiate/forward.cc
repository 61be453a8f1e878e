#include "weft/passes/transforms/differentiate/forward.h"

#include "mlir/IR/IRMapping.h"

#include "weft/passes/transforms/differentiate/elementwise.h"
#include "weft/passes/transforms/differentiate/reverse.h"

namespace weft {
namespace {

using namespace ir;
using namespace stablehlo;
using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;

// Whether the op is linear in its float operands together, so that it maps tangents as it maps
// values.
bool is_linear(Operation* op) {
  if (llvm::isa<ReduceOp, ReduceWindowOp, ScatterOp>(op)) {
    const std::optional<Combiner> combiner = combiner_of(op->getRegion(0));
    return combiner == Combiner::kAdd ||
           (combiner == Combiner::kReplace && llvm::isa<ScatterOp>(op));
  }
  return llvm::isa<BroadcastInDimOp, ComplexOp, FftOp, ImagOp, RealOp, ConcatenateOp, ConvertOp,
                   DynamicSliceOp, DynamicUpdateSliceOp, GatherOp, OptimizationBarrierOp, PadOp,
                   ReducePrecisionOp, ReshapeOp, ReverseOp, SelectOp, SliceOp, TransposeOp,
                   WindowsOp>(op);
}

class TangentFlow {
 public:
  TangentFlow(Builder& builder, Activity& activity) : b_(builder), activity_(activity) {}

  void set(ValueRange values, ValueRange tangents) {
    for (auto [value, tangent] : llvm::zip_equal(values, tangents)) tangents_[value] = tangent;
  }

  Values tangents(ValueRange values) {
    return llvm::map_to_vector(values, [&](Value value) {
      const Value known = tangents_.lookup(value);
      return known ? known : b_.zeros_like(value);
    });
  }

  void run(llvm::ArrayRef<Operation*> ops) {
    const mlir::OpBuilder::InsertionGuard guard(b_);
    for (Operation* op : ops) {
      if (activity_.failed()) return;
      b_.setInsertionPointAfter(op);
      b_.setLoc(op->getLoc());
      visit(op);
    }
  }

 private:
  void visit(Operation* op) {
    if (auto scan = llvm::dyn_cast<ScanOp>(op)) return visit_scan(scan);
    if (auto loop = llvm::dyn_cast<WhileOp>(op)) return visit_while(loop);
    if (llvm::isa<CaseOp, CheckpointOp>(op)) return visit_blocks(op);
    if (has_partials(op) || llvm::isa<DotGeneralOp, ConvolutionOp>(op)) return sum_partials(op);
    if (!is_linear(op)) return transpose_reverse_rule(op);
    Values operands(op->getOperands());
    for (Value& operand : operands) {
      if (is_inexact(dtype_of(operand))) operand = tangents(operand)[0];
    }
    set(op->getResults(), with_operands(op, operands)->getResults());
  }

  Operation* with_operands(Operation* op, ValueRange operands) {
    Operation* copy = b_.clone(*op);
    copy->setOperands(operands);
    return copy;
  }

  // For elementwise ops, and for products, which are linear in each operand alone.
  void sum_partials(Operation* op) {
    Value total;
    for (const int64_t i : activity_.active_positions(op->getOperands())) {
      Values operands(op->getOperands());
      operands[i] = tangents(operands[i])[0];
      const Value term = has_partials(op) ? scale_by_partial(b_, op, i, operands[i])
                                          : with_operands(op, operands)->getResult(0);
      if (!term)
        return activity_.refuse(
            op, op->getName().getStringRef() + " has no derivative by operand " + llvm::Twine(i));
      total = total ? b_.add(total, term) : term;
    }
    set(op->getResult(0), total);
  }

  // A pullback is linear in its seeds, and its own pullback by them is the forward derivative.
  void transpose_reverse_rule(Operation* op) {
    auto watch = [&](Value value) -> Value { return WatchOp::create(b_, value.getType(), value); };
    const Values seeds = llvm::map_to_vector(
        op->getResults(), [&](Value result) { return watch(b_.zeros_like(result)); });
    Values inputs;
    mlir::FailureOr<Values> derivative;
    if (auto custom = llvm::dyn_cast<CustomVjpOp>(op)) {
      if (custom.getRefusal()) return activity_.refuse(op, *custom.getRefusal());
      inputs = custom.getInputs();
      derivative = b_.inline_region(custom.getPullback(), seeds);
    } else {
      const llvm::SetVector<Value> used(llvm::from_range,
                                        join_values(op->getOperands(), captured_by(op)));
      inputs = pick_values(used.getArrayRef(), activity_.active_positions(used.getArrayRef()));
      const Values watched = llvm::map_to_vector(inputs, watch);
      mlir::IRMapping mapping;
      mapping.map(inputs, watched);
      derivative = pull_back(b_, b_.clone(*op, mapping)->getResults(), watched, seeds);
    }
    if (succeeded(derivative)) derivative = pull_back(b_, *derivative, seeds, tangents(inputs));
    if (failed(derivative))
      return activity_.refuse(op, "forward-mode differentiation stopped here");
    set(op->getResults(), *derivative);
  }

  // Copies a region to here, and gives what it returns and then the tangents of those at `wanted`.
  // The arguments at `seeded` have the tangents `seeds`.
  Values inline_with_tangents(mlir::Region& region, ValueRange arguments, DimsRef seeded,
                              ValueRange seeds, DimsRef wanted) {
    for (Value argument : pick_values(arguments, seeded)) activity_.add(argument);
    set(pick_values(arguments, seeded), seeds);
    Values results;
    Ops ops = ops_built(b_, [&] { results = b_.inline_region(region, arguments); });
    activity_.extend(ops, pick_values(results, wanted));
    llvm::erase_if(ops, [&](Operation* op) { return !activity_.has_active_result(op); });
    // As operands, the results follow the ops that are replaced.
    auto holder = ReturnOp::create(b_, results);
    run(ops);
    results = holder.getOperands();
    holder.erase();
    return join_values(results, tangents(pick_values(results, wanted)));
  }

  void replace(Operation* op, ValueRange results, DimsRef positions, ValueRange tangents) {
    activity_.replace(op, results);
    set(pick_values(results, positions), tangents);
  }

  void visit_blocks(Operation* op) {
    const Dims wanted = activity_.active_positions(op->getResults());
    auto block = [&](int64_t i) {
      return inline_with_tangents(op->getRegion(i), {}, {}, {}, wanted);
    };
    Values results;
    if (auto branches = llvm::dyn_cast<CaseOp>(op)) {
      results = b_.case_of(branches.getIndex(), op->getNumRegions(), block);
    } else {
      results = build_checkpoint(b_, [&] { return block(0); });
    }
    const ValueRange all = results;
    replace(op, all.drop_back(wanted.size()), wanted, all.take_back(wanted.size()));
  }

  void visit_while(WhileOp op) {
    const Dims carries = activity_.active_carries(op);
    const size_t count = op.getNumOperands();
    const Values results = b_.while_loop(
        join_values(op->getOperands(), tangents(pick_values(op->getOperands(), carries))),
        [&](ValueRange carried) {
          return b_.inline_region(op.getCond(), carried.take_front(count));
        },
        [&](ValueRange carried) {
          return inline_with_tangents(op.getBody(), carried.take_front(count), carries,
                                      carried.drop_front(count), carries);
        });
    results[0].getDefiningOp()->setDiscardableAttrs(op->getDiscardableAttrDictionary());
    replace(op, ValueRange(results).take_front(count), carries,
            ValueRange(results).drop_front(count));
  }

  // The new scan has [tangents, carries] and [xs, tangents] and [ys, tangents], so that the
  // original arguments and results stay together in the middle.
  void visit_scan(ScanOp op) {
    const Dims carries = activity_.active_carries(op);
    auto past_carries = [&](ValueRange values) {
      Dims positions = activity_.active_positions(values);
      llvm::erase_if(positions, [&](int64_t i) { return i < op.carry_count(); });
      return positions;
    };
    const Dims xs = past_carries(op.getBody().getArguments()), ys = past_carries(op.getResults());
    const size_t front = carries.size();
    auto step = [&](ValueRange arguments) {
      const Values seeds = join_values(arguments.take_front(front), arguments.take_back(xs.size()));
      const Values next =
          inline_with_tangents(op.getBody(), arguments.drop_front(front).drop_back(xs.size()),
                               join(carries, xs), seeds, join(carries, ys));
      const ValueRange all = next;
      return join_values(all.slice(op.getNumResults(), front), all.take_front(op.getNumResults()),
                         all.take_back(ys.size()));
    };
    const Values inits =
        join_values(tangents(pick_values(op->getOperands(), carries)), op.getInits());
    const Values inputs = join_values(op.getXs(), tangents(pick_values(op->getOperands(), xs)));
    const Values results =
        b_.scan(inits, inputs, op.getLength(), step, op.getReverse(), op.getUnroll());
    const ValueRange all = results;
    replace(op, all.slice(front, op.getNumResults()), join(carries, ys),
            join_values(all.take_front(front), all.take_back(ys.size())));
  }

  Builder& b_;
  Activity& activity_;
  llvm::DenseMap<Value, Value> tangents_;
};

}  // namespace

mlir::FailureOr<Values> push_forward(PushforwardOp op) {
  Builder builder(op);
  if (op.getWatched().empty()) {
    return llvm::map_to_vector(op.getOutputs(),
                               [&](Value output) { return builder.zeros_like(output); });
  }
  Activity activity(op.getWatched(), op.getOutputs());
  TangentFlow flow(builder, activity);
  flow.set(op.getWatched(), op.getSeeds());
  flow.run(activity.active_ops(*op.getWatched()[0].getParentBlock()));
  if (activity.failed()) return mlir::failure();
  return flow.tangents(op.getOutputs());
}

}  // namespace weft
