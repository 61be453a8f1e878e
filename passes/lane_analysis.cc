#include "weft/passes/lane_analysis.h"

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Transforms/RegionUtils.h"

#include "weft/ir/builder.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::DimsRef;
using mlir::Operation;
using mlir::Value;

int position_in(DimsRef dims, int64_t dim) {
  const auto found = llvm::find(dims, dim);
  return found == dims.end() ? kAllLanes : found - dims.begin();
}

// For a gather or a scatter, from a dimension of the slices: those of the large tensor and the
// indices.
std::optional<std::pair<int, int>> slicing_dims(GatherDimensionNumbersAttr numbers, Value large,
                                                Value slices, int d) {
  if (const int window = position_in(numbers.getOffsetDims(), d); window >= 0) {
    const int64_t source = ir::other_dims(ir::rank_of(large), numbers.getCollapsedSliceDims(),
                                          numbers.getOperandBatchingDims())[window];
    if (shape_of(large)[source] != shape_of(slices)[d] ||
        llvm::is_contained(numbers.getStartIndexMap(), source))
      return std::nullopt;
    return std::pair<int, int>(source, kAllLanes);
  }
  int batch = position_in(ir::other_dims(ir::rank_of(slices), numbers.getOffsetDims()), d);
  batch += batch >= numbers.getIndexVectorDim();
  const int paired = position_in(numbers.getStartIndicesBatchingDims(), batch);
  return std::pair<int, int>(paired < 0 ? kAllLanes : numbers.getOperandBatchingDims()[paired],
                             batch);
}

OperandDims scatter_dims(ScatterOp op, int d) {
  const GatherDimensionNumbersAttr numbers = ir::to_gather(op.getScatterDimensionNumbers());
  for (int from = 0; from < ir::rank_of(op.getUpdates()[0]); ++from) {
    const auto dims = slicing_dims(numbers, op.getResult(0), op.getUpdates()[0], from);
    if (!dims || dims->first != d) continue;
    llvm::SmallVector<int> all(op->getNumResults(), d);
    all.push_back(dims->second);
    all.append(op->getNumResults(), from);
    return all;
  }
  return std::nullopt;
}

OperandDims dot_dims(DotGeneralOp op, int d) {
  const auto numbers = op.getDotDimensionNumbers();
  const DimsRef lhs_batch = numbers.getLhsBatchingDimensions(),
                rhs_batch = numbers.getRhsBatchingDimensions();
  if (d < lhs_batch.size()) return llvm::SmallVector<int>{int(lhs_batch[d]), int(rhs_batch[d])};
  const ir::Dims lhs_free =
      ir::other_dims(ir::rank_of(op.getLhs()), lhs_batch, numbers.getLhsContractingDimensions());
  const ir::Dims rhs_free =
      ir::other_dims(ir::rank_of(op.getRhs()), rhs_batch, numbers.getRhsContractingDimensions());
  d -= lhs_batch.size();
  if (d < lhs_free.size()) return llvm::SmallVector<int>{int(lhs_free[d]), kAllLanes};
  return llvm::SmallVector<int>{kAllLanes, int(rhs_free[d - lhs_free.size()])};
}

}  // namespace

OperandDims operand_dims(Operation* op, int d) {
  const DimsRef shape = shape_of(op->getResult(0));
  // The first `count` operands have their lanes in `dim`, and the rest have none.
  const auto leading = [&](size_t count, int dim, bool holds = true) -> OperandDims {
    if (!holds) return std::nullopt;
    llvm::SmallVector<int> dims(count, dim);
    dims.resize(op->getNumOperands(), kAllLanes);
    return dims;
  };
  const size_t all = op->getNumOperands();
  const auto keeps_size = [&](int operand) {
    return shape_of(op->getOperand(operand))[d] == shape[d];
  };
  if (is_elementwise(op)) return leading(all, d);
  return llvm::TypeSwitch<Operation*, OperandDims>(op)
      .Case([&](ir::EmptyOp) { return leading(0, d); })
      .Case([&](IotaOp iota) { return leading(0, d, iota.getIotaDimension() != d); })
      .Case([&](BroadcastInDimOp broadcast) {
        const int source = position_in(broadcast.getBroadcastDimensions(), d);
        return leading(
            1, source >= 0 && shape_of(broadcast.getOperand())[source] > 1 ? source : kAllLanes);
      })
      .Case([&](ReshapeOp reshape) -> OperandDims {
        const DimsRef from = shape_of(reshape.getOperand());
        for (int source = 0; source < from.size(); ++source) {
          if (from[source] == shape[d] &&
              product(from.take_front(source)) == product(shape.take_front(d)))
            return leading(1, source);
        }
        return std::nullopt;
      })
      .Case([&](TransposeOp transpose) { return leading(1, transpose.getPermutation()[d]); })
      .Case<SliceOp, DynamicSliceOp>([&](auto) { return leading(1, d, keeps_size(0)); })
      .Case([&](DynamicUpdateSliceOp) { return leading(2, d, keeps_size(1)); })
      .Case([&](ReverseOp reverse) {
        return leading(1, d, !llvm::is_contained(reverse.getDimensions(), d));
      })
      .Case([&](PadOp pad) {
        return leading(
            1, d, keeps_size(0) && !pad.getEdgePaddingLow()[d] && !pad.getInteriorPadding()[d]);
      })
      .Case([&](ConcatenateOp concatenate) {
        return leading(all, d, concatenate.getDimension() != d);
      })
      .Case([&](SortOp sort) { return leading(all, d, sort.axis() != d); })
      .Case([&](ReduceOp reduce) {
        return leading(all / 2,
                       ir::other_dims(ir::rank_of(op->getOperand(0)), reduce.getDimensions())[d]);
      })
      .Case([&](DotGeneralOp dot) { return dot_dims(dot, d); })
      .Case([&](ScatterOp scatter) { return scatter_dims(scatter, d); })
      .Case([&](GatherOp gather) -> OperandDims {
        const auto dims =
            slicing_dims(gather.getDimensionNumbers(), gather.getOperand(), gather, d);
        return dims ? OperandDims({dims->first, dims->second}) : std::nullopt;
      })
      .Default(OperandDims());
}

namespace {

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
    is_inside && !splat_of(use.get()) ? assign(use.get(), dim)
                                      : void(lanes_.outside_uses[&use] = dim);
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
    if (!dims) return void(failed_ = true);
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
