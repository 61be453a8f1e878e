#include "weft/passes/analysis/lane_analysis.h"

#include "mlir/Transforms/RegionUtils.h"

#include "weft/ir/builder.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;

// Whether a value in a loop's body is what one in its condition was.
class SameValue {
 public:
  explicit SameValue(WhileOp loop) : loop_(loop) {}

  bool operator()(Value in_condition, Value in_body) {
    if (in_condition == in_body || known_.contains({in_condition, in_body})) return true;
    if (const auto carry = dyn_cast<mlir::BlockArgument>(in_condition)) {
      return carry.getOwner()->getParentOp() == loop_ &&
             in_body == loop_.getBody().getArgument(carry.getArgNumber());
    }
    using Equivalence = mlir::OperationEquivalence;
    const auto a = cast<mlir::OpResult>(in_condition), b = dyn_cast<mlir::OpResult>(in_body);
    if (!b || a.getResultNumber() != b.getResultNumber()) return false;
    const bool is_same = Equivalence::isEquivalentTo(
        a.getOwner(), b.getOwner(), [&](Value x, Value y) { return mlir::success((*this)(x, y)); },
        [&](Value x, Value y) { known_.insert({x, y}); }, Equivalence::IgnoreLocations);
    if (is_same) known_.insert({in_condition, in_body});
    return is_same;
  }

 private:
  WhileOp loop_;
  llvm::DenseSet<std::pair<Value, Value>> known_;
};

struct Mask {
  ReduceOp any;
  llvm::SmallVector<int> carry_dims;
};

std::optional<Mask> mask_of(WhileOp loop, Value condition = nullptr) {
  auto any = (condition ? condition : ir::returned_by(loop.getCond())[0]).getDefiningOp<ReduceOp>();
  if (!any || any->getParentOp() != loop || !any->hasOneUse() ||
      ir::combiner_of(any.getBody()) != ir::Combiner::kOr ||
      ir::splat_value(any.getInitValues()[0]) != 0 || ir::rank_of(any.getInputs()[0]) != 1) {
    return std::nullopt;
  }
  const Value active = any.getInputs()[0];
  SameValue is_same(loop);
  Mask mask{any};
  for (auto [carry, next] :
       llvm::zip(loop.getBody().getArguments(), ir::returned_by(loop.getBody()))) {
    auto select = next.getDefiningOp<SelectOp>();
    if (!select || select.getOnFalse() != carry) return std::nullopt;
    Value predicate = select.getPred();
    int dim = llvm::find(shape_of(predicate), element_count(active)) - shape_of(predicate).begin();
    if (auto broadcast = predicate.getDefiningOp<BroadcastInDimOp>();
        broadcast && ir::rank_of(broadcast.getOperand()) == 1) {
      predicate = broadcast.getOperand();
      dim = broadcast.getBroadcastDimensions()[0];
    }
    if (dim == ir::rank_of(carry) || !is_same(strip_reshapes(active), strip_reshapes(predicate)))
      return std::nullopt;
    mask.carry_dims.push_back(dim);
  }
  return mask;
}

// Works backwards from a guess about one carry: for a value to have lanes in some dimension, its
// op's operands must have them in certain others. A value that is asked for in two ways ends it.
class LaneSolver {
 public:
  LaneSolver(WhileOp loop, int64_t count, bool is_masked) : loop_(loop) {
    lanes_.count = count;
    lanes_.is_masked = is_masked;
  }

  std::optional<Lanes> solve(Value carry, int dim) {
    assign(carry, dim);
    propagate();
    // What no other carry reads, such as a stacked output, follows from what it is computed from.
    for (Value other : loop_->getResults()) {
      if (failed_ || lanes_.dims.contains(other)) continue;
      const LaneSolver before = *this;
      for (int guess = ir::rank_of(other) - 1; guess >= kAllLanes; --guess) {
        if (guess >= 0 && shape_of(other)[guess] != lanes_.count) continue;
        *this = before;
        assign(other, guess);
        if (propagate()) break;
      }
    }
    return failed_ ? std::nullopt : std::optional(std::move(lanes_));
  }

 private:
  void assign(Value value, int dim) {
    const auto [entry, is_new] = lanes_.dims.try_emplace(value, dim);
    failed_ |= entry->second != dim || (dim >= 0 && shape_of(value)[dim] != lanes_.count);
    if (is_new) pending_.push_back(value);
  }

  void require(mlir::OpOperand& use, int dim) {
    const bool is_inside = loop_->isAncestor(use.get().getParentBlock()->getParentOp());
    if (is_inside && !splat_of(use.get())) {
      assign(use.get(), dim);
    } else {
      lanes_.outside_uses[&use] = dim;
    }
  }

  bool propagate() {
    while (!pending_.empty() && !failed_) {
      Value value = pending_.pop_back_val();
      const int dim = lanes_.dims[value];
      const auto result = dyn_cast<mlir::OpResult>(value);
      Operation* op = result ? result.getOwner() : value.getParentBlock()->getParentOp();
      const unsigned number =
          result ? result.getResultNumber() : cast<mlir::BlockArgument>(value).getArgNumber();
      if (auto loop = dyn_cast<WhileOp>(op)) {
        visit_carry(loop, number, dim);
      } else if (isa<CaseOp>(op)) {
        require(op->getOpOperand(0), kAllLanes);
        for (mlir::Region& branch : op->getRegions())
          require(branch.front().back().getOpOperand(number), dim);
      } else {
        visit_op(op, dim);
      }
    }
    return !failed_;
  }

  void visit_op(Operation* op, int dim) {
    const OperandDims dims = dim == kAllLanes
                                 ? llvm::SmallVector<int>(op->getNumOperands(), kAllLanes)
                                 : operand_dims(op, dim);
    failed_ |= !dims;
    if (!dims) return;
    for (Value result : op->getResults()) assign(result, dim);
    for (auto [use, wanted] : llvm::zip(op->getOpOperands(), *dims)) require(use, wanted);
    mlir::visitUsedValuesDefinedAbove(op->getRegions(),
                                      [&](mlir::OpOperand* use) { require(*use, kAllLanes); });
  }

  void visit_carry(WhileOp loop, unsigned number, int dim) {
    assign(loop->getResult(number), dim);
    for (mlir::Region& region : loop->getRegions()) assign(region.getArgument(number), dim);
    require(loop->getOpOperand(number), dim);
    require(loop.getBody().front().back().getOpOperand(number), dim);
    if (!seen_loops_.insert(loop).second) return;
    const std::optional<Mask> mask = mask_of(loop);
    if (!mask || mask->carry_dims[number] != dim)
      return require(loop.getCond().front().back().getOpOperand(0), kAllLanes);
    lanes_.dims[mask->any->getResult(0)] = kAllLanes;
    require(mask->any->getOpOperand(0), 0);
    require(mask->any->getOpOperand(1), kAllLanes);
    for (auto [result, carry_dim] : llvm::zip(loop->getResults(), mask->carry_dims))
      assign(result, carry_dim);
  }

  WhileOp loop_;
  Lanes lanes_;
  llvm::SmallVector<Value> pending_;
  llvm::DenseSet<Operation*> seen_loops_;
  bool failed_ = false;
};

// The analysis goes backwards, so it says nothing of a value that leads nowhere.
bool covers_everything(WhileOp loop, const Lanes& lanes) {
  const mlir::WalkResult result = loop->walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    const auto is_known = [&](Value value) {
      return lanes.dims.contains(value) || splat_of(value);
    };
    if (!llvm::all_of(op->getResults(), is_known)) return mlir::WalkResult::interrupt();
    return is_control_flow(op) ? mlir::WalkResult::advance() : mlir::WalkResult::skip();
  });
  return !result.wasInterrupted();
}

}  // namespace

bool masks_its_lanes(WhileOp loop, Value condition) { return mask_of(loop, condition).has_value(); }

void resize_lanes(Value value, int dim, int64_t size) {
  if (dim == kAllLanes) return;
  Operation* op = value.getDefiningOp();
  const auto resized = [&](ir::DimsRef sizes, int64_t d) {
    ir::Dims changed(sizes);
    changed[d] = size;
    return changed;
  };
  value.setType(ir::type_of(value).clone(resized(shape_of(value), dim)));
  if (auto slice = dyn_cast_if_present<SliceOp>(op)) {
    slice.setLimitIndices(resized(slice.getLimitIndices(), dim));
  } else if (auto dynamic = dyn_cast_if_present<DynamicSliceOp>(op)) {
    dynamic.setSliceSizes(resized(dynamic.getSliceSizes(), dim));
  } else if (auto gather = dyn_cast_if_present<GatherOp>(op)) {
    const auto numbers = gather.getDimensionNumbers();
    const ir::Dims sliced =
        ir::other_dims(gather.getSliceSizes().size(), numbers.getCollapsedSliceDims(),
                       numbers.getOperandBatchingDims());
    for (auto [from, to] : llvm::zip(sliced, numbers.getOffsetDims())) {
      if (to == dim) gather.setSliceSizes(resized(gather.getSliceSizes(), from));
    }
  }
}

std::optional<Lanes> find_lanes(WhileOp loop) {
  if (!mlir::isMemoryEffectFree(loop) || loop->getNumResults() == 0) return std::nullopt;
  const auto attempt = [&](Value carry, int dim, bool is_masked) -> std::optional<Lanes> {
    if (shape_of(carry)[dim] < 2) return std::nullopt;
    std::optional<Lanes> lanes =
        LaneSolver(loop, shape_of(carry)[dim], is_masked).solve(carry, dim);
    return lanes && covers_everything(loop, *lanes) ? std::move(lanes) : std::nullopt;
  };
  if (const std::optional<Mask> mask = mask_of(loop))
    return attempt(loop->getResult(0), mask->carry_dims[0], true);
  // Lanes lead the state that a step computes. A stacked output's first dimension counts the steps.
  for (auto [carry, next] : llvm::zip(loop->getResults(), ir::returned_by(loop.getBody()))) {
    if (ir::rank_of(carry) > 0 && !next.getDefiningOp<DynamicUpdateSliceOp>())
      return attempt(carry, 0, false);
  }
  return std::nullopt;
}

}  // namespace weft
