// Leaves the collectives that the runtime has: reductions that can_reduce allows, and cuts and
// joins along the first dimension. The others are a gather, and then work on each device.

#include "weft/passes/expand/expand_collectives.h"

#include "llvm/ADT/TypeSwitch.h"

#include "weft/ir/expr.h"
#include "weft/ir/sdy/sharding_ops.h"
#include "weft/ir/stablehlo/collective_ops.h"

namespace weft {
namespace {

using namespace ir;
using namespace stablehlo;
using mlir::Operation;
using mlir::Value;

// Every device's `x`, along a new first dimension.
Value stack_all(Builder& b, Value x, int64_t devices) {
  return all_gather(b, b.reshape(x, join(1, shape_of(x))), devices, 0);
}

Value own_part(Builder& b, Value x, int64_t devices, int64_t dim) {
  const int64_t size = shape_of(x)[dim] / devices;
  return slice_from(b, x, dim, Expr(b, device_index(b)).to(i64) * size, size);
}

// The reduction, if the target's library does it.
std::optional<Collective::Reduction> native_reduction(Operation* op, const Target& target) {
  const DType dtype = dtype_of(op->getOperand(0));
  if (size_of(dtype) == 2 && !target.sums_narrow_floats_across_devices) return std::nullopt;
  return reduction_of(op->getRegion(0), dtype);
}

Value reduce_everywhere(Builder& b, Operation* op, int64_t devices, const Target& target) {
  const Value x = op->getOperand(0);
  const DType dtype = dtype_of(x);
  const std::optional<Combiner> combiner = combiner_of(op->getRegion(0));
  if (native_reduction(op, target)) return all_reduce(b, x, devices, *combiner);
  if (const DType wide = is_float(dtype) ? f32 : i32;
      size_of(dtype) == 2 && reduction_of(op->getRegion(0), wide)) {
    return b.convert(all_reduce(b, b.convert(x, wide), devices, *combiner), dtype);
  }
  const Value all = stack_all(b, x, devices);
  if (combiner && combiner != Combiner::kReplace) return b.reduce(all, 0, *combiner);
  const auto of_device = [&](int64_t i) {
    return b.reshape(b.slice_in_dim(all, 0, i, i + 1), shape_of(x));
  };
  return b.scan(
      of_device(0), b.slice_in_dim(all, 0, 1, devices), devices - 1,
      [&](mlir::ValueRange pair) { return map_region(b, op->getRegion(0), pair, shape_of(x)); })[0];
}

// Each gives null if the op needs no rewriting.

Value expand(Builder& b, AllReduceOp op, const Target& target) {
  if (native_reduction(op, target)) return nullptr;
  return reduce_everywhere(b, op, group_size(op), target);
}

Value expand(Builder& b, ReduceScatterOp op, const Target& target) {
  const int64_t devices = group_size(op), dim = op.getScatterDimension();
  if (native_reduction(op, target) != Collective::Reduction::sum) {
    return own_part(b, reduce_everywhere(b, op, devices, target), devices, dim);
  }
  if (dim == 0) return nullptr;
  return b.move_dim(reduce_scatter(b, b.move_dim(op.getOperand(), dim, 0), devices, 0), 0, dim);
}

Value expand(Builder& b, AllGatherOp op) {
  const int64_t dim = op.getAllGatherDim();
  if (dim == 0) return nullptr;
  return b.move_dim(all_gather(b, b.move_dim(op.getOperand(), dim, 0), group_size(op), 0), 0, dim);
}

Value expand(Builder& b, AllToAllOp op) {
  const int64_t devices = group_size(op);
  const Value parts =
      own_part(b, stack_all(b, op.getOperand(), devices), devices, op.getSplitDimension() + 1);
  return b.reshape(b.move_dim(parts, 0, op.getConcatDimension()), shape_of(op));
}

// A device that is no target gets zeros.
Value expand(Builder& b, CollectivePermuteOp op) {
  auto mesh = op->getParentOfType<sdy::ManualComputationOp>();
  const int64_t devices = std::max(group_size(op), mesh ? mesh.devices() : 1);
  const Dims pairs(op.getSourceTargetPairs().getValues<int64_t>());
  Dims sources(devices, -1);
  for (size_t i = 0; i < pairs.size(); i += 2) sources[pairs[i + 1]] = pairs[i];
  const Value table =
      b.constant(mlir::DenseElementsAttr::get(b.type(i64, devices), DimsRef(sources)));
  const Expr source(b, b.reshape(b.dynamic_slice(table, device_index(b), 1), {}));
  const Value sent = slice_from(b, stack_all(b, op.getOperand(), devices), 0, source, 1);
  return b.select(source >= 0, b.reshape(sent, shape_of(op)), b.zeros_like(op));
}

}  // namespace

std::optional<Collective::Reduction> reduction_of(mlir::Region& body, DType dtype) {
  using Reduction = Collective::Reduction;
  const std::optional<Combiner> combiner = combiner_of(body);
  std::optional<Reduction> found;
  if (combiner == Combiner::kAdd) found = dtype == boolean ? Reduction::max : Reduction::sum;
  if (combiner == Combiner::kMax || (combiner == Combiner::kOr && dtype == boolean))
    found = Reduction::max;
  if (combiner == Combiner::kMin || (combiner == Combiner::kAnd && dtype == boolean))
    found = Reduction::min;
  return found && can_reduce(*found, dtype) ? found : std::nullopt;
}

Value slice_from(Builder& b, Value x, int64_t dim, Value start, int64_t size) {
  Values starts(rank_of(x), b.zeros_like(start));
  Dims sizes(shape_of(x));
  starts[dim] = start;
  sizes[dim] = size;
  return b.dynamic_slice(x, starts, sizes);
}

Expansion expand_collective(Builder& b, Operation* op, const Target& target) {
  if (element_count(op->getResult(0)) == 0) return Values{b.zeros_like(op->getResult(0))};
  if (!llvm::isa<CollectivePermuteOp>(op) && group_size(op) == 1) return Values{op->getOperand(0)};
  const Value result =
      llvm::TypeSwitch<Operation*, Value>(op)
          .Case<AllReduceOp, ReduceScatterOp>([&](auto known) { return expand(b, known, target); })
          .Case<AllGatherOp, AllToAllOp, CollectivePermuteOp>(
              [&](auto known) { return expand(b, known); })
          .Default(Value());
  return result ? Expansion(Values{result}) : std::nullopt;
}

}  // namespace weft
