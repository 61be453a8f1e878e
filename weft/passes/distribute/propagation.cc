#include "weft/passes/distribute/propagation.h"

#include "weft/ir/sdy/sharding_ops.h"
#include "weft/passes/analysis/dataflow.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::DimsRef;
using mlir::Operation;
using mlir::OpOperand;
using mlir::Value;
using DimList = llvm::SmallVector<int>;

// The result that a use simply becomes, if it is a carry, a branch's value or passes a barrier.
Value passed_to(OpOperand& use) {
  Operation* op = use.getOwner();
  if (isa<ReturnOp>(op)) {
    mlir::Region* region = op->getParentRegion();
    op = op->getParentOp();
    if (!isa<CaseOp>(op) && !(isa<WhileOp>(op) && region == &body_of(op))) return nullptr;
  } else if (!isa<WhileOp, OptimizationBarrierOp>(op)) {
    return nullptr;
  }
  return op->getResult(use.getOperandNumber());
}

// The operands' dimensions if the op adds up along that one of `use`.
OperandDims summed_dims(OpOperand& use, int dim) {
  Operation* op = use.getOwner();
  if (auto reduce = dyn_cast<ReduceOp>(op)) {
    if (!llvm::is_contained(reduce.getDimensions(), dim)) return std::nullopt;
    DimList dims(op->getNumResults(), dim);
    dims.resize(op->getNumOperands(), kWhole);
    return dims;
  }
  llvm::SmallVector<DimList> choices;
  if (auto dot = dyn_cast<DotGeneralOp>(op)) {
    const auto numbers = dot.getDotDimensionNumbers();
    for (auto [lhs, rhs] :
         llvm::zip(numbers.getLhsContractingDimensions(), numbers.getRhsContractingDimensions())) {
      choices.push_back({int(lhs), int(rhs)});
    }
  } else if (auto scatter = dyn_cast<ScatterOp>(op);
             scatter && ir::combiner_of(scatter.getUpdateComputation()) == ir::Combiner::kAdd) {
    const auto numbers = scatter.getScatterDimensionNumbers();
    for (auto [index, update] : llvm::zip(
             ir::other_dims(ir::rank_of(scatter.getScatterIndices()), numbers.getIndexVectorDim()),
             ir::other_dims(ir::rank_of(scatter.getUpdates()[0]), numbers.getUpdateWindowDims()))) {
      if (!llvm::is_contained(numbers.getScatterIndicesBatchingDims(), index))
        choices.push_back({kWhole, int(index), int(update)});
    }
  }
  for (const DimList& dims : choices) {
    if (dims[use.getOperandNumber()] == dim) return dims;
  }
  return std::nullopt;
}

}  // namespace

Propagation::Propagation(mlir::func::FuncOp function, int64_t devices) : devices_(devices) {
  llvm::SmallVector<Operation*> ops;
  function.getBody().walk<mlir::WalkOrder::PreOrder>([&](Operation* op) {
    ops.push_back(op);
    return isa<WhileOp, CaseOp>(op) ? mlir::WalkResult::advance() : mlir::WalkResult::skip();
  });
  const auto changes = [&](auto sweep) {
    const size_t before = dims_.size() + operand_dims_.size();
    sweep();
    return dims_.size() + operand_dims_.size() > before;
  };
  while (
      changes([&] { llvm::for_each(ops, [&](Operation* op) { forwards(op); }); }) ||
      changes([&] { llvm::for_each(llvm::reverse(ops), [&](Operation* op) { backwards(op); }); })) {
  }
  for (Value argument : function.getArguments()) assign(argument, wanted_by_all_readers(argument));
}

int Propagation::wanted_by(OpOperand& use) const {
  Operation* op = use.getOwner();
  if (const Value result = passed_to(use)) return dim_of(result);
  if (isa<mlir::func::ReturnOp>(op)) return dim_of(use.get());
  if (auto constraint = dyn_cast<sdy::ShardingConstraintOp>(op)) return dim_of(constraint);
  if (auto manual = dyn_cast<sdy::ManualComputationOp>(op))
    return manual.in_dim(use.getOperandNumber());
  const auto found = operand_dims_.find(op);
  return found == operand_dims_.end() ? kWhole : found->second[use.getOperandNumber()];
}

bool Propagation::is_partial(Operation* op) const {
  return operand_dims_.contains(op) && dim_of(op->getResult(0)) == kWhole;
}

void Propagation::assign(Value value, int dim) {
  if (dim == kWhole || shape_of(value)[dim] == 0 || !dims_.try_emplace(value, dim).second) return;
  if (auto loop = value.getDefiningOp<WhileOp>()) {
    for (mlir::Region& region : loop->getRegions())
      dims_[region.getArgument(cast<mlir::OpResult>(value).getResultNumber())] = dim;
  }
}

// Beyond what holds for lanes of any number: a dimension that divides evenly may be merged or cut.
OperandDims Propagation::operand_dims_for(Operation* op, int dim) const {
  const DimsRef shape = shape_of(op->getResult(0));
  if (auto reshape = dyn_cast<ReshapeOp>(op); reshape && shape[dim] % devices_ == 0) {
    const DimsRef from = shape_of(reshape.getOperand());
    for (int source = 0; source < from.size(); ++source) {
      if (from[source] % devices_ == 0 &&
          product(from.take_front(source)) == product(shape.take_front(dim)))
        return DimList{source};
    }
  }
  return operand_dims(op, dim);
}

// If `following` is given, only if that can stay as it is.
bool Propagation::split_results(Operation* op, int dim, OpOperand* following) {
  const OperandDims dims = operand_dims_for(op, dim);
  if (!dims || (following && (*dims)[following->getOperandNumber()] != dim_of(following->get())))
    return false;
  operand_dims_[op] = *dims;
  for (Value result : op->getResults()) assign(result, dim);
  return true;
}

void Propagation::forwards(Operation* op) {
  if (auto constraint = dyn_cast<sdy::ShardingConstraintOp>(op))
    return assign(constraint, constraint.getSharding().dim());
  if (auto manual = dyn_cast<sdy::ManualComputationOp>(op)) {
    for (auto [i, result] : llvm::enumerate(op->getResults())) assign(result, manual.out_dim(i));
    return;
  }
  for (OpOperand& use : op->getOpOperands()) {
    const int dim = dim_of(use.get());
    if (dim == kWhole || operand_dims_.contains(op)) continue;
    if (const Value result = passed_to(use)) {
      assign(result, dim);
    } else if (const OperandDims summed = summed_dims(use, dim)) {
      operand_dims_[op] = *summed;
    } else if (op->getNumResults() > 0) {
      for (int d = 0; d < ir::rank_of(op->getResult(0)) && !split_results(op, d, &use);) ++d;
    }
  }
}

void Propagation::backwards(Operation* op) {
  if (op->getNumResults() == 0 || operand_dims_.contains(op) ||
      isa<WhileOp, CaseOp, OptimizationBarrierOp, sdy::ManualComputationOp>(op)) {
    return;
  }
  if (const int dim = wanted_by_all_readers(op->getResults()); dim != kWhole)
    split_results(op, dim);
}

int Propagation::wanted_by_all_readers(mlir::ValueRange values) const {
  std::optional<int> wanted;
  for (Value value : values) {
    for (OpOperand& use : value.getUses()) {
      if (isa<mlir::func::ReturnOp>(use.getOwner())) continue;
      if (wanted && wanted != wanted_by(use)) return kWhole;
      wanted = wanted_by(use);
    }
  }
  return wanted.value_or(kWhole);
}

}  // namespace weft
