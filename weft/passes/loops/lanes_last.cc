// vmap puts its lanes first, so a batch of small states is [lanes, 2] or [lanes, 3, 3], and a
// vector along the last dimension is nearly empty. Within a loop, this moves the lanes of such
// tensors to the end. Each op is rewritten between transposes, which `simplify` then cancels.
// Assumes `lower-dots` has run.

#include "weft/ir/builder.h"
#include "weft/passes/analysis/dimension_map.h"
#include "weft/passes/analysis/loop_notes.h"
#include "weft/passes/analysis/views.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Builder;
using ir::Dims;
using ir::DimsRef;
using ir::rank_of;
using mlir::Operation;
using mlir::Value;

// From this length, a dimension fills half a vector.
constexpr int64_t kLong = 8;
// A lane's part of a larger tensor is mostly indexed, and is better kept together.
constexpr int64_t kMaxLaneElements = 64;

template <typename Range>
auto rotated(Range&& range) {
  auto items = llvm::to_vector(range);
  std::rotate(items.begin(), items.begin() + 1, items.end());
  return items;
}

class Rotator {
 public:
  explicit Rotator(int64_t lanes) : lanes_(lanes) {}

  bool is_narrow(Value x) const {
    const DimsRef shape = shape_of(x);
    return shape.size() > 1 && shape[0] == lanes_ &&
           product(shape.drop_front()) <= kMaxLaneElements &&
           llvm::all_of(shape.drop_front(), [](int64_t size) { return size < kLong; });
  }

  // Whether most of the work that touches narrow tensors would then run along the lanes.
  bool pays(WhileOp loop) const {
    int64_t gained = 0, lost = 0;
    loop->walk([&](Operation* op) {
      if (op->getNumResults() == 0 || is_control_flow(op) || is_view(op) || isa<ConstantOp>(op))
        return;
      int64_t work = 0;
      for (Value x : llvm::concat<Value>(op->getOperands(), op->getResults())) {
        if (is_narrow(x) && element_count(x) > lanes_) work = std::max(work, element_count(x));
      }
      if (can_rotate(op)) {
        gained += work;
      } else if (work > 0) {
        lost += std::max(
            work, isa<ScatterOp, DynamicUpdateSliceOp>(op) ? 0 : element_count(op->getResult(0)));
      }
    });
    // Such a tensor would read narrow ones through a broadcast, across their lanes.
    loop->walk([&](BroadcastInDimOp op) {
      if (is_narrow(op.getOperand()) && !can_rotate(op)) lost += element_count(op);
    });
    return gained > 2 * lost;
  }

  void rotate_all(WhileOp loop) const {
    llvm::SmallVector<Operation*> ops;
    loop->walk([&](Operation* op) {
      if (is_control_flow(op) || can_rotate(op)) ops.push_back(op);
    });
    for (Operation* op : ops) {
      if (is_control_flow(op)) {
        rotate_carries(op);
      } else if (auto dot = dyn_cast<DotGeneralOp>(op)) {
        multiply_across_lanes(dot);
      } else {
        rotate(op);
      }
    }
  }

 private:
  bool has_lanes(Value x) const { return is_narrow(x) || shape_of(x) == DimsRef(lanes_); }

  bool can_rotate(Operation* op) const {
    if (op->getNumResults() == 0 || !has_lanes(op->getResult(0))) return false;
    if (!is_elementwise(op) &&
        !isa<BroadcastInDimOp, ConcatenateOp, DotGeneralOp, DynamicSliceOp, DynamicUpdateSliceOp,
             IotaOp, PadOp, ReduceOp, ReshapeOp, ReverseOp, ScatterOp, SliceOp, TransposeOp>(op)) {
      return false;
    }
    const OperandDims dims = operand_dims(op, 0);
    if (!dims) return false;
    for (auto [operand, dim] : llvm::zip(op->getOperands(), *dims)) {
      if (dim != kRepeated && (dim != 0 || !has_lanes(operand))) return false;
    }
    // A scatter's windows must span the lanes, with one index for them all.
    if (isa<ScatterOp>(op) && (*dims)[op->getNumResults()] != kRepeated) return false;
    return !isa<DotGeneralOp>(op) ||
           ((*dims)[0] == 0 && (*dims)[1] == 0 && rank_of(op->getResult(0)) > 2);
  }

  static void rotate_use(mlir::OpOperand& use) {
    use.set(Builder(use.getOwner()).move_dim(use.get(), 0, rank_of(use.get()) - 1));
  }

  // Its readers still see it as it was.
  static void rotate_definition(Value x) {
    const auto uses = llvm::to_vector(llvm::make_pointer_range(x.getUses()));
    x.setType(ir::type_of(x).clone(rotated(shape_of(x))));
    Builder b(x.getLoc(), x.getContext());
    b.setInsertionPointAfterValue(x);
    const Value as_before = b.move_dim(x, rank_of(x) - 1, 0);
    for (mlir::OpOperand* use : uses) use->set(as_before);
  }

  void rotate_carries(Operation* op) const {
    auto loop = dyn_cast<WhileOp>(op);
    for (mlir::OpResult result : op->getResults()) {
      if (!is_narrow(result)) continue;
      const unsigned i = result.getResultNumber();
      for (mlir::Region& region : op->getRegions()) {
        if (!loop || &region == &loop.getBody()) rotate_use(region.front().back().getOpOperand(i));
        if (loop) rotate_definition(region.getArgument(i));
      }
      if (loop) rotate_use(op->getOpOperand(i));
      rotate_definition(result);
    }
  }

  // A batch of small matmuls, as products and their sum.
  static void multiply_across_lanes(DotGeneralOp op) {
    Builder b(op);
    const int64_t rank = rank_of(op), depth = ir::matrix_rows(op.getRhs());
    const bool is_transposed =
        op.getDotDimensionNumbers().getLhsContractingDimensions()[0] == rank - 2;
    // [depth, batch..., rows, columns, lanes]
    const Dims shape = ir::join(depth, rotated(shape_of(op)));
    const auto spread = [&](Value x, int64_t first, int64_t second) {
      return b.broadcast_in_dim(b.move_dim(x, 0, rank - 1), shape,
                                ir::join(ir::dim_range(1, rank - 2), {first, second}, rank));
    };
    const Value left =
        is_transposed ? spread(op.getLhs(), 0, rank - 2) : spread(op.getLhs(), rank - 2, 0);
    const Value sums = b.sum(b.mul(left, spread(op.getRhs(), 0, rank - 1)), 0);
    op.getResult().replaceAllUsesWith(b.move_dim(sums, rank - 1, 0));
    op.erase();
  }

  static void rotate(Operation* op) {
    const llvm::SmallVector<int> dims = *operand_dims(op, 0);
    const int64_t rank = rank_of(op->getResult(0));
    for (auto [use, dim] : llvm::zip(op->getOpOperands(), dims)) {
      if (dim == 0) rotate_use(use);
    }
    for (Value result : op->getResults()) rotate_definition(result);
    const auto moved = [](DimsRef numbers, int64_t among) {
      return llvm::map_to_vector(numbers, [&](int64_t d) { return (d + among - 1) % among; });
    };
    const auto sorted = [](Dims numbers) {
      llvm::sort(numbers);
      return numbers;
    };
    const auto rotate_starts = [](mlir::MutableOperandRange starts) {
      starts.assign(rotated(mlir::OperandRange(starts)));
    };
    llvm::TypeSwitch<Operation*>(op)
        .Case([&](BroadcastInDimOp x) {
          const Dims targets = moved(x.getBroadcastDimensions(), rank);
          x.setBroadcastDimensions(dims[0] == 0 ? rotated(targets) : targets);
        })
        .Case([&](ConcatenateOp x) { x.setDimension(x.getDimension() - 1); })
        .Case([&](DynamicSliceOp x) {
          x.setSliceSizes(rotated(x.getSliceSizes()));
          rotate_starts(x.getStartIndicesMutable());
        })
        .Case([&](DynamicUpdateSliceOp x) { rotate_starts(x.getStartIndicesMutable()); })
        .Case([&](IotaOp x) { x.setIotaDimension(x.getIotaDimension() - 1); })
        .Case([&](PadOp x) {
          x.setEdgePaddingLow(rotated(x.getEdgePaddingLow()));
          x.setEdgePaddingHigh(rotated(x.getEdgePaddingHigh()));
          x.setInteriorPadding(rotated(x.getInteriorPadding()));
        })
        .Case([&](ReduceOp x) {
          x.setDimensions(moved(x.getDimensions(), rank_of(x->getOperand(0))));
        })
        .Case([&](ReverseOp x) { x.setDimensions(moved(x.getDimensions(), rank)); })
        .Case([&](ScatterOp x) {
          const auto old = x.getScatterDimensionNumbers();
          x.setScatterDimensionNumbersAttr(ScatterDimensionNumbersAttr::get(
              x.getContext(), sorted(moved(old.getUpdateWindowDims(), rank_of(x.getUpdates()[0]))),
              moved(old.getInsertedWindowDims(), rank), moved(old.getInputBatchingDims(), rank),
              old.getScatterIndicesBatchingDims(), moved(old.getScatterDimsToOperandDims(), rank),
              old.getIndexVectorDim()));
        })
        .Case([&](SliceOp x) {
          x.setStartIndices(rotated(x.getStartIndices()));
          x.setLimitIndices(rotated(x.getLimitIndices()));
          x.setStrides(rotated(x.getStrides()));
        })
        .Case([&](TransposeOp x) { x.setPermutation(rotated(moved(x.getPermutation(), rank))); });
  }

  const int64_t lanes_;
};

}  // namespace

mlir::LogicalResult lanes_last(mlir::ModuleOp module, const Options& options,
                               const Target& target) {
  if (target.grid || !is_enabled(options, "lanes-last")) return mlir::success();
  llvm::SmallVector<std::pair<WhileOp, int64_t>> chosen;
  module.walk<mlir::WalkOrder::PreOrder>([&](WhileOp loop) {
    for (Value carry : loop->getResults()) {
      const int64_t lanes = rank_of(carry) > 1 ? shape_of(carry)[0] : 0;
      const Rotator rotator(lanes);
      if (lanes < kLong || !rotator.is_narrow(carry) || element_count(carry) <= lanes) continue;
      if (!rotator.pays(loop)) break;
      chosen.emplace_back(loop, lanes);
      return mlir::WalkResult::skip();
    }
    return mlir::WalkResult::advance();
  });
  for (auto [loop, lanes] : chosen) {
    Rotator(lanes).rotate_all(loop);
    add_note(loop, llvm::Twine(lanes) + " lanes moved to the last dimension");
  }
  return mlir::success();
}

}  // namespace weft
