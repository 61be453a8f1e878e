#include "weft/passes/access.h"

#include <numeric>

#include "llvm/ADT/TypeSwitch.h"
#include "mlir/Transforms/RegionUtils.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;

// Accumulating leaves only the groups to share between threads.
constexpr int64_t kMinAccumulatedGroups = 4;
// The right operand of a small matmul stays in the second-level cache while rows stream past it.
constexpr int64_t kSmallMatmulBytes = 256 << 10;
// A batch of narrow ones, as in attention, may stream it from the third level instead. That costs
// less than storing the scores would, if there are matrices enough to stay in one kernel.
constexpr int64_t kMinNarrowBatch = 8, kNarrowSide = 128, kNarrowMatmulBytes = 4 << 20;
// Below this many multiply-adds, packing operands costs more than it saves.
constexpr int64_t kSmallMatmulWork = 1 << 22;
constexpr int kMixed = -2, kRepeated = -1;

// For each dimension of the result, the operand's dimension that it takes whole and in order,
// or kRepeated if the operand does not vary along it, or else kMixed.
llvm::SmallVector<int> dimension_sources(Operation* op, Value operand) {
  const llvm::ArrayRef<int64_t> from = shape_of(operand), to = shape_of(op->getResult(0));
  llvm::SmallVector<int> sources(to.size(), kMixed);
  const auto keep_where = [&](auto untouched) {
    for (size_t d = 0; d < from.size(); ++d) {
      if (from[d] == to[d] && untouched(d)) sources[d] = d;
    }
  };
  llvm::TypeSwitch<Operation*>(op)
      .Case([&](BroadcastInDimOp broadcast) {
        sources.assign(to.size(), kRepeated);
        for (auto [d, target] : llvm::enumerate(broadcast.getBroadcastDimensions())) {
          if (from[d] != 1) sources[target] = d;
        }
      })
      .Case([&](TransposeOp transpose) { llvm::copy(transpose.getPermutation(), sources.begin()); })
      .Case([&](ReverseOp reverse) {
        keep_where([&](int d) { return !llvm::is_contained(reverse.getDimensions(), d); });
      })
      .Case([&](PadOp pad) {
        keep_where(
            [&](int d) { return !pad.getEdgePaddingLow()[d] && !pad.getInteriorPadding()[d]; });
      })
      .Case([&](GatherOp gather) {
        const auto numbers = gather.getDimensionNumbers();
        for (int d = 0, next = 0; d < to.size(); ++d) {
          if (llvm::is_contained(numbers.getOffsetDims(), d)) continue;
          next += next == numbers.getIndexVectorDim();
          sources[d] = next++;
        }
      })
      .Default([&](Operation*) { keep_where([](int) { return true; }); });
  return sources;
}

// The size of the dimensions at one end of the result that are the operand's, in the same order.
int64_t shared_extent(Operation* op, Value operand, bool from_the_end) {
  const auto in_order = [&](llvm::ArrayRef<int64_t> shape) {
    llvm::SmallVector<int> dims;
    for (int d = 0; d < shape.size(); ++d) {
      if (shape[d] != 1) dims.push_back(d);
    }
    if (from_the_end) std::reverse(dims.begin(), dims.end());
    return dims;
  };
  const llvm::ArrayRef<int64_t> shape = shape_of(op->getResult(0));
  const llvm::SmallVector<int> sources = dimension_sources(op, operand);
  int64_t extent = 1;
  for (auto [d, source] : llvm::zip(in_order(shape), in_order(shape_of(operand)))) {
    if (sources[d] != source) break;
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
  const auto leading = [&] { return shared_extent(op, operand, /*from_the_end=*/false); };
  const Access same{element_count(operand), /*identity=*/true};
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
        return Access{layout.batch * (layout.accumulates() ? layout.k
                                      : has_rows           ? layout.m
                                                           : 1),
                      false, true};
      })
      .Case([&](GatherOp) { return position == 0 ? Access{1, false, true} : Access{leading()}; })
      .Case([&](ScatterOp) { return Access{}; })
      .Case([&](SortOp) { return Access{1, false, true}; })
      .Case([&](ConcatenateOp) { return Access{leading(), false, wastes_work(op, operand)}; })
      .Default([&](Operation*) {
        if (position > 0) return Access{};  // A start index, or a padding value.
        const bool costly = isa<BroadcastInDimOp, ir::WindowsOp>(op) ||
                            (isa<PadOp>(op) && wastes_work(op, operand)) ||
                            (isa<TransposeOp>(op) && shared_extent(op, operand, true) == 1);
        return Access{leading(), false, costly};
      });
}

// The dimensions at the end along which a value does not vary.
int64_t repeated_extent(llvm::ArrayRef<int64_t> shape, llvm::function_ref<bool(int)> varies) {
  int64_t extent = 1;
  for (int d = shape.size() - 1; d >= 0 && (shape[d] == 1 || !varies(d)); --d) extent *= shape[d];
  return extent;
}

}  // namespace

Access Access::then(Access next) const {
  return {std::gcd(rows, next.rows), identity && next.identity, costly || next.costly};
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
  const Value input = op->getOperand(0);
  const llvm::SmallVector<int> sources = dimension_sources(op, input);
  const int64_t repeated = repeated_extent(shape, [&](int d) { return sources[d] != kRepeated; });
  return repeated > 1 ? repeated : along(shared_extent(op, input, /*from_the_end=*/true), input);
}

int64_t cost_of(Operation* op) {
  if (isa<ConstantOp>(op) || is_view(op)) return 0;
  if (isa<DivOp, SqrtOp, RsqrtOp, GatherOp>(op)) return 8;
  if (isa<ExpOp, Exp2Op, Expm1Op, LogOp, Log1pOp, Log2Op, LogisticOp, TanhOp, SineOp, CosineOp,
          chlo::ErfOp>(op)) {
    return 20;
  }
  return isa<PowOp, Atan2Op, CbrtOp, TanOp, RemOp>(op) ? 200 : 1;
}

int64_t code_size_of(Operation* op) {
  constexpr int64_t kInlinedFunction = 20;  // What costs more is a call.
  return std::clamp<int64_t>(cost_of(op), 1, kInlinedFunction);
}

ReduceLayout::ReduceLayout(ReduceOp op) : rounds(is_float_sum(op)) {
  const llvm::ArrayRef<int64_t> shape = shape_of(op.getInputs()[0]);
  for (auto [d, size] : llvm::enumerate(shape)) {
    if (size == 1) continue;
    if (llvm::is_contained(op.getDimensions(), d)) {
      reduced *= size;
      innermost *= size;
      trailing = 1;
    } else {
      (reduced == 1 ? leading : trailing) *= size;
      innermost = 1;
    }
  }
  is_one_block = leading * reduced * trailing == product(shape);
}

bool ReduceLayout::accumulates() const {
  return is_one_block && leading >= kMinAccumulatedGroups && trailing >= kMinAccumulatedColumns &&
         (!rounds || reduced <= kMaxAccumulatedLines);
}

std::optional<ir::Combiner> commutative_combiner(ReduceOp op) {
  const std::optional<ir::Combiner> combiner = ir::combiner_of(op.getBody());
  return combiner == ir::Combiner::kReplace ? std::nullopt : combiner;
}

bool is_float_sum(ReduceOp op) {
  return commutative_combiner(op) == ir::Combiner::kAdd && is_float(ir::dtype_of(op.getResult(0)));
}

MatmulLayout::MatmulLayout(DotGeneralOp op) {
  const llvm::ArrayRef<int64_t> shape = shape_of(op.getResult());
  batch = product(shape.drop_back(2));
  m = shape.end()[-2];
  n = shape.back();
  k = shape_of(op.getRhs()).end()[-2];
  lhs_transposed = op.getDotDimensionNumbers().getLhsContractingDimensions()[0] == shape.size() - 2;
  const int64_t resident_bytes = (accumulates() ? m : k) * n * sizeof(float);
  const bool is_narrow =
      batch >= kMinNarrowBatch && std::min(accumulates() ? m : k, n) <= kNarrowSide;
  is_large = op->hasAttr(kLibraryAttribute) ||
             (ir::dtype_of(op.getResult()) == f32 &&
              (resident_bytes > (is_narrow ? kNarrowMatmulBytes : kSmallMatmulBytes) ||
               (batch < kMinAccumulatedGroups && m * n * k > kSmallMatmulWork)));
}

bool MatmulLayout::accumulates() const { return lhs_transposed && batch >= kMinAccumulatedGroups; }

}  // namespace weft
