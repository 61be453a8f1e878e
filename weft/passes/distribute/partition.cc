// Rewrites @main as the program of one device. Each value shrinks to that device's share of it, and
// collectives go wherever shares have to meet. An op that cannot work on shares gets whole
// operands, and their all_gather says why. Assumes `expand`, `inline`, `lower-scan` and `simplify`
// have run.
//
// Where the devices do not divide a dimension, the last shares overlap (see Partition::Split). So
// no device computes on padding, which might never leave a loop, and only sums must skip anything.

#include "weft/ir/expr.h"
#include "weft/ir/sdy/sharding_ops.h"
#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/ir/weft/transform_ops.h"
#include "weft/passes/analysis/loop_notes.h"
#include "weft/passes/distribute/propagation.h"
#include "weft/passes/expand/expand_collectives.h"
#include "weft/passes/pipeline.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Builder;
using ir::Combiner;
using ir::Expr;
using ir::Values;
using mlir::Operation;
using mlir::OpOperand;
using mlir::Value;
using sdy::ManualComputationOp;
using sdy::ShardingConstraintOp;
using Split = Partition::Split;

void replace(Operation* op, mlir::ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

void open(ManualComputationOp manual) {
  const int64_t devices = manual.devices();
  manual.getBody().walk([&](Operation* op) {
    if (isa<ShardingConstraintOp>(op)) return replace(op, op->getOperands());
    if (isa<ReplicaIdOp>(op) || (isa<PartitionIdOp>(op) && devices == 1))
      replace(op, Builder(op).scalar(u32, 0));
  });
  replace(manual, Builder(manual).inline_region(manual.getBody(), manual.getInputs()));
}

// The size of the program's one mesh.
mlir::FailureOr<int64_t> count_devices(mlir::func::FuncOp main) {
  int64_t devices = 1;
  Operation* among_ranks = nullptr;
  const mlir::WalkResult result = main.walk([&](Operation* op) -> mlir::WalkResult {
    auto outer = op->getParentOfType<ManualComputationOp>();
    if (ir::is_collective(op) || isa<PartitionIdOp, ReplicaIdOp>(op)) {
      if (!outer) among_ranks = op;
      if (!outer || !ir::is_collective(op) || ir::group_size(op) == outer.devices())
        return mlir::success();
      return op->emitError("a collective over ")
             << ir::group_size(op) << " devices is within a mesh of " << outer.devices();
    }
    auto manual = dyn_cast<ManualComputationOp>(op);
    auto constraint = dyn_cast<ShardingConstraintOp>(op);
    // JAX says of a device's own values that they are not split any further.
    if (outer && constraint && constraint.getSharding().dim() < 0) return mlir::success();
    const int64_t size = manual       ? manual.devices()
                         : constraint ? constraint.getSharding().devices()
                                      : 1;
    if (size == 1) return mlir::success();
    if (outer) return op->emitError("weft does not support a pmap or a sharding within a pmap");
    if (devices > 1 && size != devices) {
      return op->emitError("weft does not support a program that is sharded over both ")
             << devices << " and " << size << " devices";
    }
    devices = size;
    return mlir::success();
  });
  if (result.wasInterrupted()) return mlir::failure();
  if (devices == 1 || among_ranks == nullptr) return devices;
  return among_ranks->emitError("in a sharded program, ")
         << among_ranks->getName().stripDialect() << " may stand only within a pmap or shard_map";
}

class Partitioner {
 public:
  Partitioner(mlir::func::FuncOp main, int64_t devices)
      : main_(main), devices_(devices), plan_(main, devices), b_(&main.front().front()) {}

  void run() {
    llvm::SmallVector<Operation*> ops;
    llvm::MapVector<OpOperand*, Split> wanted;
    main_.getBody().walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
      ops.push_back(op);
      for (OpOperand& use : op->getOpOperands())
        wanted[&use] = split_of(use.get(), plan_.wanted_by(use));
      return isa<ManualComputationOp>(op) ? mlir::WalkResult::skip() : mlir::WalkResult::advance();
    });
    const auto partial =
        llvm::filter_to_vector(ops, [&](Operation* op) { return plan_.is_partial(op); });
    note_interface();

    index_ = b_.convert(ir::device_index(b_), i64);
    for (auto [value, dim] : plan_.split_values()) {
      splits_[value] = split_of(value, dim);
      resize_lanes(value, dim, share_of(splits_[value]));
    }
    for (auto [use, split] : wanted) use->set(resplit(use->get(), split, use->getOwner()));
    for (Operation* op : partial) combine_parts(op, wanted);
    for (Operation* op : ops) {
      if (auto manual = dyn_cast<ManualComputationOp>(op)) {
        open(manual);
      } else if (isa<ShardingConstraintOp>(op)) {
        replace(op, op->getOperands());
      } else if (auto call = dyn_cast<CustomCallOp>(op);
                 call ? call.getHasSideEffect() : isa<ir::PrintOp>(op)) {
        run_once(op);
      }
    }
    main_.setType(b_.getFunctionType(main_.front().getArgumentTypes(),
                                     ir::returned_by(main_.getBody()).getTypes()));
    keep_donations();
  }

 private:
  void keep_donations() {
    const auto donated = llvm::filter_to_vector(
        llvm::seq(main_.getNumArguments()), [&](unsigned i) { return ir::is_donated(main_, i); });
    // The result that an argument named may be split in another way.
    main_.removeArgAttrsAttr();
    // A failed check leaves the arguments whole, but one device's may pass where another's fails.
    if (main_.walk([](ir::CheckOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted())
      return;
    for (const unsigned argument : donated) ir::set_donated(main_, argument);
  }

  static Split split_of(Value value, int dim) {
    return dim == kWhole || shape_of(value)[dim] == 0 ? Split{} : Split{dim, shape_of(value)[dim]};
  }
  int64_t share_of(Split split) const { return llvm::divideCeil(split.size, devices_); }

  void note_interface() {
    ir::Dims numbers = {devices_};
    for (mlir::ValueRange values : {mlir::ValueRange(main_.getArguments()),
                                    mlir::ValueRange(ir::returned_by(main_.getBody()))}) {
      for (Value value : values) {
        const auto [dim, size] = split_of(value, plan_.dim_of(value));
        numbers.append({dim, size});
      }
    }
    main_->setAttr(kPartitionAttribute, b_.getDenseI64ArrayAttr(numbers));
  }

  // It is made once, where the value is, and so outside any loop that only reads it.
  Value resplit(Value value, Split wanted, Operation* reader) {
    const Split given = splits_.lookup(value);
    if (given.dim == wanted.dim) return value;
    if (const Value known = versions_.lookup({value, wanted.dim})) return known;
    Value whole = given.dim == kWhole || wanted.dim == kWhole ? value : resplit(value, {}, reader);
    b_.setLoc(reader->getLoc());
    b_.setInsertionPointAfterValue(whole);
    if (whole.getParentBlock() == index_.getParentBlock() && !whole.getDefiningOp())
      b_.setInsertionPointAfterValue(index_);
    return versions_[{value, wanted.dim}] =
               wanted.dim == kWhole ? gather(value, given, reader) : own_share(whole, wanted);
  }

  Value own_share(Value whole, Split split) {
    return slice_from(b_, whole, split.dim, Expr(b_, index_) * share_of(split), share_of(split));
  }

  Value gather(Value share, Split split, Operation* reader) {
    const Value all = ir::all_gather(b_, share, devices_, split.dim);
    const bool is_asked_for = isa<ShardingConstraintOp, ManualComputationOp>(reader);
    add_note(all.getDefiningOp(),
             is_asked_for ? "a sharding asks for it"
                          : "gathered, because " + reader->getName().stripDialect().str() +
                                " cannot work on an operand that is split along dimension " +
                                std::to_string(split.dim));
    const int64_t size = share_of(split), tail = split.size % size, head = split.size - tail;
    const Value front = b_.slice_in_dim(all, split.dim, 0, head);
    if (tail == 0) return front;
    return b_.concatenate({front, b_.slice_in_dim(all, split.dim, head + size - tail, head + size)},
                          split.dim);
  }

  // Puts `filler` in place of the slices that an earlier device has too.
  void skip_repeats(OpOperand& use, Split split, Value filler) {
    if (split.size % devices_ == 0) return;
    const int64_t size = share_of(split);
    const Expr repeats = Expr(b_, index_) * size - (split.size - size);
    const Value is_own = Expr(b_, b_.iota(i64, shape_of(use.get()), split.dim)) >= repeats;
    use.set(b_.select(is_own, use.get(), filler));
  }

  void combine_parts(Operation* op, llvm::MapVector<OpOperand*, Split>& splits) {
    b_.setLoc(op->getLoc());
    b_.setInsertionPoint(op);
    auto reduce = dyn_cast<ReduceOp>(op);
    const std::optional<Combiner> combiner =
        reduce ? ir::combiner_of(reduce.getBody()) : Combiner::kAdd;
    if (!combiner || combiner == Combiner::kReplace) return reduce_twice(reduce, splits);

    Value part = op->getResult(0);
    const ir::Number identity = ir::identity_of(*combiner, ir::dtype_of(part));
    // What the op starts from has to count once, and not on every device.
    Value initial;
    if (!isa<DotGeneralOp>(op)) {
      OpOperand& use = op->getOpOperand(reduce ? 1 : 0);
      if (ir::splat_value(use.get()) != identity) {
        initial = use.get();
        use.set(b_.full_like(initial, identity));
      }
    }
    const bool counts_repeats =
        llvm::is_contained({Combiner::kAdd, Combiner::kMul, Combiner::kXor}, *combiner);
    for (OpOperand& use : op->getOpOperands()) {
      if (counts_repeats && splits[&use].dim != kWhole &&
          !(isa<ScatterOp>(op) && use.getOperandNumber() == 1))
        skip_repeats(use, splits[&use], b_.scalar(ir::dtype_of(use.get()), identity));
    }
    b_.setInsertionPointAfter(op);
    const Value total = ir::all_reduce(b_, part, devices_, *combiner);
    add_note(total.getDefiningOp(), op->getName().stripDialect() + " runs over a split dimension");
    part.replaceAllUsesExcept(initial ? b_.combine(*combiner, initial, total) : total,
                              total.getDefiningOp());
  }

  // For argmax and its kind: each device reduces its share, and then the results of all.
  void reduce_twice(ReduceOp op, llvm::MapVector<OpOperand*, Split>& splits) {
    for (auto [use, init] : llvm::zip(op.getInputsMutable(), op.getInitValues()))
      skip_repeats(use, splits[&use], init);
    const auto readers = llvm::to_vector(llvm::make_pointer_range(op->getUses()));
    b_.setInsertionPointAfter(op);
    const Values parts = llvm::map_to_vector(op.getResults(), [&](Value part) {
      const Value all =
          ir::all_gather(b_, b_.reshape(part, ir::join(1, shape_of(part))), devices_, 0);
      add_note(all.getDefiningOp(), "reduce runs over a split dimension");
      return all;
    });
    const Values totals = b_.reduce(parts, op.getInitValues(), 0, [&](mlir::ValueRange scalars) {
      return b_.inline_region(op.getBody(), scalars);
    });
    for (OpOperand* use : readers)
      use->set(totals[cast<mlir::OpResult>(use->get()).getResultNumber()]);
  }

  // The first device has the effect, and gives the others its results.
  void run_once(Operation* op) {
    b_.setInsertionPoint(op);
    Values results = b_.case_of(b_.convert(index_, i32), 2, [&](int64_t branch) -> Values {
      if (branch == 0) return b_.clone(*op)->getResults();
      return llvm::map_to_vector(op->getResults(), [&](Value like) { return b_.zeros_like(like); });
    });
    for (Value& result : results) result = ir::broadcast_from(b_, result, devices_, 0);
    replace(op, results);
  }

  mlir::func::FuncOp main_;
  const int64_t devices_;
  const Propagation plan_;
  Builder b_;
  Value index_;
  llvm::DenseMap<Value, Split> splits_;
  llvm::DenseMap<std::pair<Value, int>, Value> versions_;
};

}  // namespace

mlir::LogicalResult partition(mlir::ModuleOp module, const Options&) {
  auto main = module.lookupSymbol<mlir::func::FuncOp>("main");
  if (!main) return mlir::success();
  // Only @main runs, and its calls are inlined.
  for (auto function : llvm::make_early_inc_range(module.getOps<mlir::func::FuncOp>())) {
    if (function != main && mlir::SymbolTable::symbolKnownUseEmpty(function, module))
      function.erase();
  }
  const mlir::FailureOr<int64_t> devices = count_devices(main);
  if (failed(devices)) return mlir::failure();
  main.walk([](Operation* op) {
    if (auto manual = dyn_cast<ManualComputationOp>(op); manual && manual.devices() == 1) {
      open(manual);
    } else if (auto constraint = dyn_cast<ShardingConstraintOp>(op);
               constraint && constraint.getSharding().devices() == 1) {
      replace(op, op->getOperands());
    }
  });
  if (*devices > 1) Partitioner(main, *devices).run();
  return mlir::success();
}

}  // namespace weft
