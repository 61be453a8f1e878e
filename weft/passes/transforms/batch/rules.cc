// How each op without control flow works on all lanes at once.

#include "llvm/ADT/TypeSwitch.h"

#include "weft/ir/sdy/sharding_ops.h"
#include "weft/ir/stablehlo/collective_ops.h"
#include "weft/ir/stablehlo/custom_call_ops.h"
#include "weft/passes/analysis/index_ops.h"
#include "weft/passes/transforms/batch/batcher.h"

namespace weft {
namespace {

using namespace ir;
using namespace stablehlo;
using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;
using Batched = std::optional<Values>;

// The same dimensions of a value that has gained the lanes.
Dims shifted(DimsRef dims) {
  return llvm::map_to_vector(dims, [](int64_t d) { return d + 1; });
}

Dims shifted_if(bool is_batched, DimsRef dims) { return is_batched ? shifted(dims) : Dims(dims); }
Dims zero_then(DimsRef values) { return join(kLanes, values); }

Batched results_of(Operation* op) { return Values(op->getResults()); }
Batched single(Value value) { return Values{value}; }

// For an op whose attributes name no dimension.
Batched on_lanes(Batcher& t, Operation* op) {
  return results_of(t.rebuild(op, t.lanes_of(op->getOperands())));
}

Batched elementwise_rule(Batcher& t, Operation* op) {
  Values operands = t.lanes_of(op->getOperands());
  const Dims shape = t.with_lanes(shape_of(op->getResult(0)));
  for (Value& operand : operands) {
    if (rank_of(operand) == 1) operand = t.b.broadcast_in_dim(operand, shape, kLanes);
  }
  return results_of(t.rebuild(op, operands));
}

Batched rule(Batcher& t, OptimizationBarrierOp op) {
  return results_of(t.rebuild(op, t.copies_of(op->getOperands())));
}

// LAPACK's calls take any leading dimensions as a batch.
Batched rule(Batcher& t, CustomCallOp op) {
  return op.getCallTargetName().starts_with("lapack_") ? on_lanes(t, op) : std::nullopt;
}

Batched rule(Batcher& t, AllGatherOp op) {
  return single(
      all_gather(t.b, t.copy_of(op.getOperand()), group_size(op), op.getAllGatherDim() + 1));
}

Batched rule(Batcher& t, ReduceScatterOp op) {
  auto copy = t.rebuild(op, t.copy_of(op.getOperand()));
  copy.setScatterDimension(op.getScatterDimension() + 1);
  return results_of(copy);
}

Batched rule(Batcher& t, sdy::ShardingConstraintOp op) {
  const sdy::ShardingAttr sharding = op.getSharding();
  return single(sdy::constrain(t.b, t.copy_of(op.getInput()), sharding.devices(),
                               sharding.dim() < 0 ? -1 : sharding.dim() + 1));
}

Batched rule(Batcher& t, BroadcastInDimOp op) {
  return single(t.b.broadcast_in_dim(t.copy_of(op.getOperand()), t.with_lanes(shape_of(op)),
                                     join(kLanes, shifted(op.getBroadcastDimensions()))));
}

Batched rule(Batcher& t, TransposeOp op) {
  return single(
      t.b.transpose(t.copy_of(op.getOperand()), join(kLanes, shifted(op.getPermutation()))));
}

Batched rule(Batcher& t, ReverseOp op) {
  return single(t.b.reverse(t.copy_of(op.getOperand()), shifted(op.getDimensions())));
}

Batched rule(Batcher& t, SliceOp op) {
  return single(t.b.slice(t.copy_of(op.getOperand()), zero_then(op.getStartIndices()),
                          t.with_lanes(op.getLimitIndices()), join(1, op.getStrides())));
}

Batched rule(Batcher& t, ConcatenateOp op) {
  return single(t.b.concatenate(t.lanes_of(op.getInputs()), op.getDimension() + 1));
}

Batched rule(Batcher& t, PadOp op) {
  auto pad = [&](Value x, Value padding) {
    return t.b.pad(x, padding, zero_then(op.getEdgePaddingLow()),
                   zero_then(op.getEdgePaddingHigh()), zero_then(op.getInteriorPadding()));
  };
  const Value x = t.lanes_of(op.getOperand()), padding = t.copy_of(op.getPaddingValue());
  if (!t.is_batched(op.getPaddingValue())) return single(t.block_idle_cotangents(pad(x, padding)));
  const Value is_kept = pad(t.b.full(boolean, shape_of(x), 1), t.b.scalar(boolean, 0));
  return single(t.b.select(is_kept, pad(x, t.b.scalar(dtype_of(x), 0)),
                           t.b.broadcast_in_dim(padding, shape_of(is_kept), kLanes)));
}

Batched rule(Batcher& t, WindowsOp op) {
  const Value windows =
      t.b.windows(t.copy_of(op.getOperand()), join(1, op.getWindowDimensions()),
                  join(1, op.getWindowStrides()), join(1, op.getWindowDilations()));
  return single(t.b.reshape(windows, t.with_lanes(shape_of(op))));
}

Batched rule(Batcher& t, SortOp op) {
  SortOp copy = t.rebuild(op, t.lanes_of(op.getInputs()));
  copy.setDimension(op.axis() + 1);
  return results_of(copy);
}

Batched rule(Batcher& t, MapOp op) {
  MapOp copy = t.rebuild(op, t.lanes_of(op.getInputs()));
  copy.setDimensions(dim_range(0, rank_of(copy)));
  return results_of(copy);
}

Batched rule(Batcher& t, ReduceOp op) {
  if (t.any_batched(op.getInitValues())) return std::nullopt;
  ReduceOp copy =
      t.rebuild(op, join_values(t.lanes_of(op.getInputs()), t.copies_of(op.getInitValues())));
  copy.setDimensions(shifted(op.getDimensions()));
  return results_of(copy);
}

// Gives an op with a window one that stays within a lane.
template <typename Op>
Window set_window(Op copy, const Window& one) {
  const Window window{join(1, one.sizes),  join(1, one.strides),        zero_then(one.low),
                      zero_then(one.high), join(1, one.base_dilations), join(1, one.dilations)};
  copy.setWindowDimensions(DimsRef(window.sizes));
  copy.setWindowStrides(DimsRef(window.strides));
  copy.setPaddingAttr(window.padding(copy.getContext()));
  return window;
}

Batched rule(Batcher& t, ReduceWindowOp op) {
  if (t.any_batched(op.getInitValues())) return std::nullopt;
  ReduceWindowOp copy =
      t.rebuild(op, join_values(t.lanes_of(op.getInputs()), t.copies_of(op.getInitValues())));
  const Window window = set_window(copy, window_of(op));
  copy.setBaseDilations(DimsRef(window.base_dilations));
  copy.setWindowDilations(DimsRef(window.dilations));
  return results_of(copy);
}

Batched rule(Batcher& t, SelectAndScatterOp op) {
  if (t.is_batched(op.getInitValue())) return std::nullopt;
  SelectAndScatterOp copy = t.rebuild(
      op, {t.lanes_of(op.getOperand()), t.lanes_of(op.getSource()), t.copy_of(op.getInitValue())});
  set_window(copy, window_of(op));
  return results_of(copy);
}

Batched rule(Batcher& t, DotGeneralOp op) {
  const DotDimensionNumbersAttr n = op.getDotDimensionNumbers();
  const bool left = t.is_batched(op.getLhs()), right = t.is_batched(op.getRhs());
  Value lhs = t.copy_of(op.getLhs()), rhs = t.copy_of(op.getRhs());
  Dims lhs_batch = shifted_if(left, n.getLhsBatchingDimensions()),
       rhs_batch = shifted_if(right, n.getRhsBatchingDimensions());
  int64_t lanes_at = 0;
  if (left && right) {
    lhs_batch = join(kLanes, lhs_batch);
    rhs_batch = join(kLanes, rhs_batch);
  } else {
    // The lanes are one more free dimension, and the shared factor's gradient sums over them.
    (left ? lhs : rhs) = t.clear_idle_lanes(left ? lhs : rhs);
    lanes_at = left ? lhs_batch.size() : rank_of(lhs) - n.getLhsContractingDimensions().size();
  }
  const Value product = t.b.dot_general(
      lhs, rhs, lhs_batch, rhs_batch, shifted_if(left, n.getLhsContractingDimensions()),
      shifted_if(right, n.getRhsContractingDimensions()), dtype_of(op));
  copy_precision(op, product);
  return single(t.block_idle_cotangents(t.b.move_dim(product, lanes_at, kLanes)));
}

// With a shared kernel the lanes join the batch; otherwise each lane is a set of groups.
Batched rule(Batcher& t, ConvolutionOp op) {
  const ConvDimensionNumbersAttr n = op.getDimensionNumbers();
  const bool has_batch_groups = op.getBatchGroupCount() > 1;
  const bool joins_batch = !t.is_batched(op.getRhs()) && !has_batch_groups;
  const Value lhs = fold_leading_into(
      t.b, t.clear_idle_lanes(t.lanes_of(op.getLhs())),
      joins_batch || has_batch_groups ? n.getInputBatchDimension() : n.getInputFeatureDimension());
  const Value rhs = joins_batch ? t.copy_of(op.getRhs())
                                : fold_leading_into(t.b, t.lanes_of(op.getRhs()),
                                                    n.getKernelOutputFeatureDimension());
  ConvolutionOp copy = t.rebuild(op, {lhs, rhs});
  if (has_batch_groups) {
    copy.setBatchGroupCount(op.getBatchGroupCount() * t.size);
  } else if (!joins_batch) {
    copy.setFeatureGroupCount(op.getFeatureGroupCount() * t.size);
  }
  const int64_t lanes_in =
      joins_batch ? n.getOutputBatchDimension() : n.getOutputFeatureDimension();
  Dims shape(shape_of(op));
  shape[lanes_in] *= t.size;
  copy.getResult().setType(type_of(op).clone(shape));
  return single(t.block_idle_cotangents(split_to_leading(t.b, copy, lanes_in, t.size)));
}

// The lanes are a batching dimension if both sides have them; otherwise they are part of each
// slice, or one more dimension of the indices.
GatherDimensionNumbersAttr with_lanes(GatherDimensionNumbersAttr n, bool operand, bool indices) {
  Dims offsets = shifted(n.getOffsetDims());
  Dims operand_batch = shifted_if(operand, n.getOperandBatchingDims());
  Dims indices_batch = shifted_if(indices, n.getStartIndicesBatchingDims());
  if (!indices) offsets = join(kLanes, offsets);
  if (operand && indices) {
    operand_batch = join(kLanes, operand_batch);
    indices_batch = join(kLanes, indices_batch);
  }
  return GatherDimensionNumbersAttr::get(
      n.getContext(), offsets, shifted_if(operand, n.getCollapsedSliceDims()), operand_batch,
      indices_batch, shifted_if(operand, n.getStartIndexMap()), n.getIndexVectorDim() + indices);
}

Value gather_lanes(Batcher& t, Value operand, Value indices, bool indices_have_lanes,
                   GatherDimensionNumbersAttr numbers, DimsRef sizes) {
  const bool is_batched = t.is_batched(operand);
  const Dims all_sizes = is_batched ? join(indices_have_lanes ? 1 : t.size, sizes) : Dims(sizes);
  return t.block_idle_cotangents(t.b.gather(
      t.copy_of(operand), indices, with_lanes(numbers, is_batched, indices_have_lanes), all_sizes));
}

Batched rule(Batcher& t, GatherOp op) {
  const Value indices = op.getStartIndices();
  return single(gather_lanes(t, op.getOperand(), t.copy_of(indices), t.is_batched(indices),
                             op.getDimensionNumbers(), op.getSliceSizes()));
}

Batched rule(Batcher& t, ScatterOp op) {
  const Value indices = op.getScatterIndices();
  ScatterOp copy = t.rebuild(
      op, join_values(t.lanes_of(op.getInputs()), t.copy_of(indices), t.lanes_of(op.getUpdates())));
  copy.setScatterDimensionNumbersAttr(to_scatter(
      with_lanes(to_gather(op.getScatterDimensionNumbers()), true, t.is_batched(indices))));
  copy.removeIndicesAreSortedAttr();
  return results_of(copy);
}

// The offsets of a dynamic slice or update, as the indices of a gather of one block.
struct BlockIndices {
  BlockIndices(Batcher& t, ValueRange starts, DimsRef shape, DimsRef sizes) {
    Dims moving;
    Values columns;
    for (size_t d = 0; d < shape.size(); ++d) {
      if (sizes[d] == shape[d]) continue;
      moving.push_back(d);
      columns.push_back(t.b.reshape(t.lanes_of(starts[d]), {t.size, 1}));
    }
    if (!columns.empty()) indices = t.b.concatenate(columns, 1);
    numbers = GatherDimensionNumbersAttr::get(t.b.getContext(), dim_range(0, shape.size()), {}, {},
                                              {}, moving, 0);
  }

  Value indices;                       // With lanes. Null if the block is the whole operand.
  GatherDimensionNumbersAttr numbers;  // For one lane.
};

Values shared_starts(Batcher& t, ValueRange starts) {
  const Value zero = starts.empty() ? t.b.scalar(i32, 0) : t.b.zeros_like(starts[0]);
  return join_values(zero, t.copies_of(starts));
}

Batched rule(Batcher& t, DynamicSliceOp op) {
  const Value x = op.getOperand();
  if (!t.any_batched(op.getStartIndices())) {
    return single(t.b.dynamic_slice(t.copy_of(x), shared_starts(t, op.getStartIndices()),
                                    t.with_lanes(op.getSliceSizes())));
  }
  const BlockIndices block(t, op.getStartIndices(), shape_of(x), op.getSliceSizes());
  if (!block.indices) return single(t.lanes_of(x));
  return single(gather_lanes(t, x, block.indices, true, block.numbers, op.getSliceSizes()));
}

Batched rule(Batcher& t, DynamicUpdateSliceOp op) {
  const Value x = t.lanes_of(op.getOperand()), update = t.lanes_of(op.getUpdate());
  if (!t.any_batched(op.getStartIndices())) {
    return single(t.b.dynamic_update_slice(x, update, shared_starts(t, op.getStartIndices())));
  }
  const BlockIndices block(t, op.getStartIndices(), shape_of(op), shape_of(op.getUpdate()));
  if (!block.indices) return single(update);
  const GatherDimensionNumbersAttr numbers = with_lanes(block.numbers, true, true);
  const Value indices = clamp_starts(t.b, block.indices, numbers, shape_of(x), shape_of(update));
  return single(t.b.scatter(x, indices, update, to_scatter(numbers), Combiner::kReplace,
                            /*unique_indices=*/true));
}

}  // namespace

std::optional<Values> apply_batch_rule(Batcher& t, Operation* op) {
  if (is_elementwise(op)) return elementwise_rule(t, op);
  return llvm::TypeSwitch<Operation*, Batched>(op)
      .Case<AllReduceOp, BitcastConvertOp, CollectiveBroadcastOp, CollectivePermuteOp, CopyOp,
            ReshapeOp, StopGradientOp, WatchOp, chlo::TopKOp, CholeskyOp, EighOp, FftOp, LuOp, QrOp,
            SvdOp, TriangularSolveOp>([&](Operation*) { return on_lanes(t, op); })
      .Case<AllGatherOp, ReduceScatterOp, sdy::ShardingConstraintOp, BroadcastInDimOp,
            ConcatenateOp, ConvolutionOp, CustomCallOp, DotGeneralOp, DynamicSliceOp,
            DynamicUpdateSliceOp, GatherOp, MapOp, OptimizationBarrierOp, PadOp, ReduceOp,
            ReduceWindowOp, ReverseOp, ScatterOp, SelectAndScatterOp, SliceOp, SortOp, TransposeOp,
            WindowsOp>([&](auto typed) { return rule(t, typed); })
      .Default([](Operation*) { return std::nullopt; });
}

}  // namespace weft
