#include "weft/passes/analysis/access.h"

#include <numeric>

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Transforms/RegionUtils.h"

#include "weft/ir/weft/kernel_ops.h"
#include "weft/passes/analysis/dimension_map.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;

// Whether dimension `d` of the op's result is `source` of one of its operands.
bool follows(mlir::OpOperand& use, int d, int source) {
  const OperandDims dims = operand_dims(use.getOwner(), d);
  return dims && (*dims)[use.getOperandNumber()] == source;
}

// The size of the dimensions at one end of the result that are the operand's, in the same order.
int64_t shared_extent(mlir::OpOperand& use, bool from_the_end) {
  const auto in_order = [&](llvm::ArrayRef<int64_t> shape) {
    llvm::SmallVector<int> dims;
    for (int d = 0; d < shape.size(); ++d) {
      if (shape[d] != 1) dims.push_back(d);
    }
    if (from_the_end) std::reverse(dims.begin(), dims.end());
    return dims;
  };
  const llvm::ArrayRef<int64_t> shape = shape_of(use.getOwner()->getResult(0));
  int64_t extent = 1;
  for (auto [d, source] : llvm::zip(in_order(shape), in_order(shape_of(use.get())))) {
    if (!follows(use, d, source)) break;
    extent *= shape[d];
  }
  return extent;
}

int64_t last_dimension(Value tensor) {
  for (int64_t size : llvm::reverse(shape_of(tensor))) {
    if (size != 1) return size;
  }
  return 1;
}

// Each piece of a pad or a concatenation is computed at every position, and then selected.
bool wastes_work(Operation* op, Value piece) {
  constexpr int64_t kUnrolledSize = 16;
  const int64_t size = element_count(op->getResult(0));
  if (auto concatenate = dyn_cast<ConcatenateOp>(op)) {
    // Index vectors for a gather, which picks each piece at compile time.
    const llvm::ArrayRef<int64_t> shape = shape_of(concatenate.getResult());
    if (concatenate.getDimension() == shape.size() - 1 && shape.back() <= 4) return false;
  }
  return size > kUnrolledSize && size > 2 * element_count(piece);
}

Access access_of(mlir::OpOperand& use) {
  Operation* op = use.getOwner();
  const Value operand = use.get();
  const unsigned position = use.getOperandNumber();
  const auto leading = [&] { return shared_extent(use, /*from_the_end=*/false); };
  const Access same{.tiles = element_count(operand), .identity = true};
  if (is_elementwise(op) || isa<ReshapeOp>(op)) return same;
  return llvm::TypeSwitch<Operation*, Access>(op)
      .Case([&](DynamicUpdateSliceOp) { return position == 1 ? same : Access{}; })
      .Case([&](ReduceOp reduce) {
        if (position >= reduce.getInputs().size()) return Access{};
        const ReduceLayout layout(reduce);
        return Access{layout.leading * (layout.accumulates() ? layout.reduced : 1)};
      })
      .Case([&](DotGeneralOp dot) {
        const MatmulLayout layout(dot);
        const bool has_rows = position == 0 && !layout.lhs_transposed;
        const int64_t each = layout.accumulates() ? layout.k : has_rows ? layout.m : 1;
        return Access{.tiles = layout.batch * each, .costly = true};
      })
      .Case([&](GatherOp gather) {
        if (position == 0) return Access{.costly = true};
        const int64_t count = element_count(gather), run = element_count(operand) / count;
        const bool is_pointwise =
            product(gather.getSliceSizes()) == 1 &&
            gather.getDimensionNumbers().getIndexVectorDim() >= ir::rank_of(operand) - 1;
        return is_pointwise ? Access{.tiles = count, .identity = run == 1, .reads_runs_of = run}
                            : Access{leading()};
      })
      .Case<ReduceWindowOp, ScatterOp>([&](auto) { return Access{}; })
      .Case<CholeskyOp, ir::LuOp, ir::AttentionOp, ir::AttentionGradientOp>(
          [&](auto) { return Access{}; })
      .Case([&](TriangularSolveOp solve) {
        return Access{.costly = position == 0 && shape_of(solve).back() > 1};
      })
      .Case([&](SortOp) { return Access{.costly = true}; })
      .Case([&](ConcatenateOp joined) {
        const bool is_column =
            joined.getDimension() == ir::rank_of(operand) - 1 && shape_of(operand).back() == 1;
        return Access{.tiles = leading(),
                      .costly = wastes_work(op, operand),
                      .makes_runs_of = is_column ? shape_of(joined).back() : 0};
      })
      .Default([&](Operation*) {
        if (position > 0) return Access{};  // A start index, or a padding value.
        const bool costly = isa<BroadcastInDimOp, ir::WindowsOp>(op) ||
                            (isa<PadOp>(op) && wastes_work(op, operand)) ||
                            (isa<TransposeOp>(op) && shared_extent(use, true) == 1);
        return Access{.tiles = leading(), .costly = costly};
      });
}

// The dimensions at the end along which a value does not vary.
int64_t repeated_extent(llvm::ArrayRef<int64_t> shape, llvm::function_ref<bool(int)> varies) {
  int64_t extent = 1;
  for (int d = shape.size() - 1; d >= 0 && (shape[d] == 1 || !varies(d)); --d) extent *= shape[d];
  return extent;
}

// A slice, a pad or a concatenation of pixels is contiguous along a whole row of them, which
// matters if they have few channels. Zero if that is not so.
int64_t run_across_edge(Operation* op, int64_t shared, IsInlined is_inlined) {
  constexpr int64_t kFew = 16;
  if (!isa<ConcatenateOp, PadOp, SliceOp>(op) || shared == 1 || shared >= kFew) return 0;
  const llvm::ArrayRef<int64_t> shape = shape_of(op->getResult(0));
  int64_t d = shape.size() - 1;
  for (int64_t extent = 1; extent < shared; --d) extent *= shape[d];
  if (d < 0 || shape[d] < kFew) return 0;
  if (auto pad = dyn_cast<PadOp>(op); pad && pad.getInteriorPadding()[d] > 0) return 0;
  if (auto slice = dyn_cast<SliceOp>(op); slice && slice.getStrides()[d] > 1) return 0;
  const auto is_contiguous = [&](Value piece) {
    const llvm::ArrayRef<int64_t> from = shape_of(piece);
    return from[d] > 1 && product(from.drop_front(d + 1)) == shared &&
           contiguous_run(piece, is_inlined) % (from[d] * shared) == 0;
  };
  return llvm::all_of(op->getOperands().drop_back(isa<PadOp>(op)), is_contiguous)
             ? shape[d] * shared
             : 0;
}

}  // namespace

Access Access::then(Access next) const {
  const bool cancels = reads_runs_of > 0 && reads_runs_of == next.makes_runs_of;
  return {.tiles = std::gcd(tiles, next.tiles),
          .identity = cancels || (identity && next.identity),
          .costly = costly || next.costly,
          .makes_runs_of = next.identity ? makes_runs_of : 0};
}

mlir::OperandRange destinations_of(Operation* op) {
  return op->getOperands().take_front(isa<DynamicUpdateSliceOp, ScatterOp>(op) ? op->getNumResults()
                                                                               : 0);
}

void for_each_input(Operation* op, llvm::function_ref<void(Value, Access)> visit) {
  const auto operands = op->getOpOperands().drop_front(destinations_of(op).size());
  for (mlir::OpOperand& use : operands) {
    // x * x computes x once.
    const bool is_repeat =
        is_elementwise(op) &&
        llvm::is_contained(op->getOperands().take_front(use.getOperandNumber()), use.get());
    if (!is_repeat) visit(use.get(), access_of(use));
  }
  mlir::visitUsedValuesDefinedAbove(op->getRegions(),
                                    [&](mlir::OpOperand* use) { visit(use->get(), {}); });
}

void for_each_leaf(Operation* root, IsInlined is_inlined,
                   llvm::function_ref<void(Value, Access)> visit) {
  for_each_input(root, [&](Value input, Access access) {
    if (!is_inlined(input)) return visit(input, access);
    for_each_leaf(input.getDefiningOp(), is_inlined,
                  [&](Value leaf, Access rest) { visit(leaf, access.then(rest)); });
  });
}

int64_t contiguous_run(Value tensor, IsInlined is_inlined) {
  return is_inlined(tensor) ? contiguous_run(tensor.getDefiningOp(), is_inlined)
                            : element_count(tensor);
}

int64_t contiguous_run(Operation* op, IsInlined is_inlined) {
  const Value result = op->getResult(0);
  const llvm::ArrayRef<int64_t> shape = shape_of(result);
  const auto along = [&](int64_t extent, Value input) {
    return extent > 1 ? std::gcd(extent, contiguous_run(input, is_inlined))
                      : last_dimension(result);
  };
  if (is_elementwise(op) || isa<ReshapeOp, ConstantOp>(op)) {
    int64_t run = element_count(result);
    for_each_input(op, [&](Value input, Access) { run = along(run, input); });
    return run;
  }
  if (auto reduce = dyn_cast<ReduceOp>(op)) {
    return along(ReduceLayout(reduce).trailing, op->getOperand(0));
  }
  if (auto update = dyn_cast<DynamicUpdateSliceOp>(op)) {
    int64_t extent = 1;
    for (auto [part, whole] : llvm::reverse(llvm::zip(shape_of(update.getUpdate()), shape))) {
      extent *= part;
      if (part != whole) break;
    }
    return std::gcd(extent, contiguous_run(update.getUpdate(), is_inlined));
  }
  if (isa<GatherOp, ir::WindowsOp>(op)) return last_dimension(result);
  if (auto iota = dyn_cast<IotaOp>(op)) {
    const int64_t extent =
        repeated_extent(shape, [&](int d) { return d == iota.getIotaDimension(); });
    return extent > 1 ? extent : last_dimension(result);
  }
  mlir::OpOperand& input = op->getOpOperand(0);
  const int64_t repeated =
      repeated_extent(shape, [&](int d) { return !follows(input, d, kRepeated); });
  if (repeated > 1) return repeated;
  const int64_t shared = shared_extent(input, /*from_the_end=*/true);
  const int64_t longer = run_across_edge(op, shared, is_inlined);
  return longer > 0 ? longer : along(shared, input.get());
}

}  // namespace weft
