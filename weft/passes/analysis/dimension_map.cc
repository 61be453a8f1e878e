#include "weft/passes/analysis/dimension_map.h"

#include "llvm/ADT/TypeSwitch.h"

#include "weft/ir/builder.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::DimsRef;
using mlir::Operation;
using mlir::Value;

int position_in(DimsRef dims, int64_t dim) {
  const auto found = llvm::find(dims, dim);
  return found == dims.end() ? kRepeated : found - dims.begin();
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
    return std::pair<int, int>(source, kRepeated);
  }
  int batch = position_in(ir::other_dims(ir::rank_of(slices), numbers.getOffsetDims()), d);
  batch += batch >= numbers.getIndexVectorDim();
  const int paired = position_in(numbers.getStartIndicesBatchingDims(), batch);
  return std::pair<int, int>(paired < 0 ? kRepeated : numbers.getOperandBatchingDims()[paired],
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
  if (d < lhs_free.size()) return llvm::SmallVector<int>{int(lhs_free[d]), kRepeated};
  return llvm::SmallVector<int>{kRepeated, int(rhs_free[d - lhs_free.size()])};
}

}  // namespace

OperandDims operand_dims(Operation* op, int d) {
  const DimsRef shape = shape_of(op->getResult(0));
  // The first `count` operands follow it in `dim`, and the rest do not vary along it.
  const auto leading = [&](size_t count, int dim, bool holds = true) -> OperandDims {
    if (!holds) return std::nullopt;
    llvm::SmallVector<int> dims(count, dim);
    dims.resize(op->getNumOperands(), kRepeated);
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
            1, source >= 0 && shape_of(broadcast.getOperand())[source] > 1 ? source : kRepeated);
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
      .Case([&](ir::WindowsOp) {
        return leading(1, d, d < ir::rank_of(op->getOperand(0)) && keeps_size(0));
      })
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
      .Case([&](ReduceWindowOp reduce) {
        const ir::Window window = ir::window_of(reduce);
        return leading(all / 2, d,
                       keeps_size(0) && window.sizes[d] == 1 && window.strides[d] == 1 &&
                           window.low[d] == 0 && window.base_dilations[d] == 1);
      })
      .Case([&](SortOp sort) { return leading(all, d, sort.axis() != d); })
      .Case<CholeskyOp, TriangularSolveOp, ir::LuOp>(
          [&](auto) { return leading(all, d, d + 2 < shape.size()); })
      .Case([&](FftOp fft) { return leading(1, d, d + fft.getFftLength().size() < shape.size()); })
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

}  // namespace weft
