// A batched loop or a conditional updates a few elements, and then selects between the whole
// updated tensor and the whole old one. This moves the selection onto the update, which can then be
// in place.

#include "weft/passes/analysis/access.h"
#include "weft/passes/analysis/loop_notes.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;

// `source`, broadcast along `dims`.
struct Mask {
  Value source;
  ir::Dims dims;
};

Value apply(ir::Builder& b, const Mask& mask, DynamicUpdateSliceOp op, Value target) {
  const ir::DimsRef shape = shape_of(op.getUpdate());
  if (ir::pick(shape, mask.dims) != ir::pick(shape_of(op), mask.dims)) return nullptr;
  const Value before = b.dynamic_slice(target, op.getStartIndices(), shape);
  return b.dynamic_update_slice(
      target, b.select(b.broadcast_in_dim(mask.source, shape, mask.dims), op.getUpdate(), before),
      op.getStartIndices());
}

// A scatter skips a window that is out of range, so masked lanes are sent there.
Value apply(ir::Builder& b, const Mask& mask, ScatterOp op, Value target) {
  const auto numbers = op.getScatterDimensionNumbers();
  ir::Dims dims;
  for (int64_t d : mask.dims) {
    const auto batch = llvm::find(numbers.getInputBatchingDims(), d);
    if (batch == numbers.getInputBatchingDims().end()) return nullptr;
    dims.push_back(
        numbers.getScatterIndicesBatchingDims()[batch - numbers.getInputBatchingDims().begin()]);
  }
  const Value indices = op.getScatterIndices();
  if (op->getNumResults() != 1 || numbers.getScatterDimsToOperandDims().empty() ||
      !is_signed_integer(ir::dtype_of(indices)))
    return nullptr;
  const Value masked = b.select(b.broadcast_in_dim(mask.source, shape_of(indices), dims), indices,
                                b.full_like(indices, -1));
  auto copy = cast<ScatterOp>(b.clone(*op));
  copy->setOperand(0, target);
  copy->setOperand(1, masked);
  copy.setUniqueIndices(false);
  copy.setIndicesAreSorted(false);
  return copy.getResult(0);
}

// `updated` where the mask holds and `original` elsewhere, if one is a chain of updates of the
// other.
Value masked(ir::Builder& b, const Mask& mask, Value updated, Value original) {
  llvm::SmallVector<Operation*> chain;
  for (Value value = updated; value != original; value = chain.back()->getOperand(0)) {
    Operation* op = value.getDefiningOp();
    if (op == nullptr || destinations_of(op).empty() || !op->hasOneUse()) return nullptr;
    chain.push_back(op);
  }
  Value result = original;
  for (Operation* op : llvm::reverse(chain)) {
    auto scatter = dyn_cast<ScatterOp>(op);
    result = scatter ? apply(b, mask, scatter, result)
                     : apply(b, mask, cast<DynamicUpdateSliceOp>(op), result);
    if (!result) break;
  }
  return result;
}

void rewrite(SelectOp select) {
  auto broadcast = select.getPred().getDefiningOp<BroadcastInDimOp>();
  if (!broadcast) return;
  ir::Builder b(select);
  Mask mask{broadcast.getOperand(), ir::Dims(broadcast.getBroadcastDimensions())};
  Value result = masked(b, mask, select.getOnTrue(), select.getOnFalse());
  if (!result &&
      isa_and_present<DynamicUpdateSliceOp, ScatterOp>(select.getOnFalse().getDefiningOp())) {
    mask.source = b.unary<NotOp>(mask.source);
    result = masked(b, mask, select.getOnFalse(), select.getOnTrue());
  }
  if (!result) return;
  if (auto loop = select->getParentOfType<WhileOp>())
    add_note(loop, "a masked update touches only its own elements");
  select.getResult().replaceAllUsesWith(result);
  select.erase();
}

}  // namespace

mlir::LogicalResult mask_updates(mlir::ModuleOp module, const Options& options) {
  if (is_enabled(options, "masked-updates")) module.walk(rewrite);
  return mlir::success();
}

}  // namespace weft
