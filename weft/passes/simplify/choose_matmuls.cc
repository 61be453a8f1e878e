// Decides what computes each matmul: a library, the large kernel and in which way, or a stage among
// others. Assumes `lower-dots` has run.

#include "weft/ir/expr.h"
#include "weft/passes/analysis/attention.h"
#include "weft/passes/analysis/dataflow.h"
#include "weft/passes/analysis/layouts.h"
#include "weft/passes/analysis/matmul_operands.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using mlir::Value;
using stablehlo::DotGeneralOp;

// Whether an exponential lies a few ops of the same size before or after the matmul.
bool is_beside_softmax(DotGeneralOp dot) {
  constexpr size_t kMaxVisited = 64;
  llvm::SetVector<mlir::Operation*> found;
  const int64_t size =
      std::max({element_count(dot), element_count(dot.getLhs()), element_count(dot.getRhs())});
  const auto visit = [&](Value x) {
    if (element_count(x) != size) return;
    if (x.getDefiningOp()) found.insert(x.getDefiningOp());
    found.insert_range(x.getUsers());
  };
  found.insert(dot);
  for (size_t i = 0; i < std::min(found.size(), kMaxVisited); ++i) {
    mlir::Operation* op = found[i];
    if (isa<stablehlo::ExpOp>(op)) return true;
    if (op != dot && !is_elementwise(op) && !isa<stablehlo::ReshapeOp, stablehlo::TransposeOp>(op))
      continue;
    llvm::for_each(op->getOperands(), visit);
    visit(op->getResult(0));
  }
  return false;
}

bool goes_to_library(DotGeneralOp op, const Options& options, const Target& target) {
  if (!target.matmuls.use_library) {
    // With fewer rows, the time goes in reading the right operand.
    constexpr int64_t kMinRows = 32;
    const MatmulLayout layout(op);
    return (options.onednn && ir::dtype_of(op) == f32) ||
           (target.matmuls.narrow_in_library && is_enabled(options, "fold-views") &&
            has_library_narrows(op) && layout.m >= kMinRows && layout.outgrows_small_kernel(4));
  }
  // One block takes as long for this many multiply-adds as a launch does. A batch of tiny matrices
  // is better off in the kernel of what surrounds it, and so is attention's.
  constexpr int64_t kMinWork = 1 << 18, kMinFusedBatch = 4, kMinSide = 16;
  const MatmulLayout layout(op);
  const bool is_worth_a_launch =
      layout.m * layout.n >= kMinWork / std::max<int64_t>(layout.k * layout.batch, 1);
  const bool has_long_sides = std::min({layout.m, layout.n, layout.k}) >= kMinSide;
  if (!is_float(ir::dtype_of(op))) {
    return is_worth_a_launch && std::min(layout.n, layout.k) >= kMinSide &&
           has_library_narrows(op) && is_enabled(options, "fold-views") && !is_in_lanes(op);
  }
  // A sum over a kernel's tiles has one block for each member of the batch.
  constexpr int64_t kLongBlock = 1 << 22;
  const bool leaves_the_grid_idle =
      target.grid && layout.accumulates() && layout.batch < target.grid->multiprocessors / 2 &&
      layout.m * layout.n >= kLongBlock / std::max<int64_t>(layout.k, 1) &&
      isa<mlir::func::FuncOp, stablehlo::WhileOp>(op->getParentOp());
  return layout.is_large || leaves_the_grid_idle ||
         (is_worth_a_launch && (layout.batch < kMinFusedBatch || ir::dtype_of(op) == f64 ||
                                (has_long_sides && !is_beside_softmax(op))));
}

bool has_windows(Value x) {
  mlir::Operation* op = x.getDefiningOp();
  return op != nullptr && (isa<ir::WindowsOp>(op) ||
                           ((is_view(op) || is_widening(op)) && has_windows(op->getOperand(0))));
}

// A library would need the patches stored.
bool choose_tiles(DotGeneralOp op) {
  constexpr int64_t kMinPatchElements = 1 << 13;
  const auto is_patches = [](Value x) {
    return has_windows(x) && element_count(x) >= kMinPatchElements;
  };
  if (llvm::none_of(op->getOperands(), is_patches) || is_in_lanes(op)) return false;
  mlir::Builder b(op);
  op->setAttr(kKernelAttribute, b.getStringAttr(kByPanels));
  op->setAttr(kDepthRunAttribute, b.getI64IntegerAttr(1));
  return true;
}

// Processors multiply unsigned bytes by signed ones. If both sides are of one kind, the right one
// moves by 128, and the sums of the left one's rows make up for it.
void make_bytes_differ(DotGeneralOp op) {
  const std::optional<Interval> left = narrow_range(op.getLhs()), right = narrow_range(op.getRhs());
  if (!left || !right || left->min != right->min || left->max != right->max ||
      left->max - left->min != UINT8_MAX)
    return;
  ir::Builder b(op);
  const int64_t shift = left->min < 0 ? 128 : -128, rank = ir::rank_of(op);
  op->setOperand(1, ir::Expr(b, op.getRhs()) + shift);
  const ir::Expr rows(
      b, b.sum(op.getLhs(), op.getDotDimensionNumbers().getLhsContractingDimensions()));
  const Value excess = b.broadcast_in_dim(rows * shift, shape_of(op), ir::dim_range(0, rank - 1));
  b.setInsertionPointAfter(op);
  const Value sums = b.sub(op, excess);
  op.getResult().replaceAllUsesExcept(sums, sums.getDefiningOp());
}

void choose_large_kernel(DotGeneralOp op) {
  // Below this, storing an operand's converted elements, or its patches, takes a microsecond.
  constexpr int64_t kMinStoredElements = 1 << 13;
  // Inner products pay for a sum across lanes with each result, which takes a few steps' time.
  constexpr int64_t kFew = 8, kMinDepth = 64, kLanes = 16, kSumSteps = 3;
  const MatmulLayout layout(op);
  const DType dtype = ir::dtype_of(op);
  if (dtype != f32 && dtype != f64 && dtype != i32) return;
  const int64_t depth_dim = ir::rank_of(op) - 2;
  const bool is_sizeable =
      layout.k * std::max(layout.m, layout.n) * (layout.batch > 1 ? 2 : 1) >= kMinStoredElements;
  const bool has_patches =
      reads_patches(op.getLhs()) && element_count(op.getLhs()) >= kMinStoredElements;
  const bool is_widening = is_widened(op.getLhs()) || is_widened(op.getRhs());
  // Nothing would be gained by sharing a kernel with its neighbours.
  const bool is_alone = is_sizeable && (layout.batch == 1 || layout.m <= kFew);
  const bool is_large =
      has_patches || layout.outgrows_small_kernel(size_of(dtype)) || (is_alone && is_widening);
  if (!is_large && !is_alone) return;

  const Run left = run_along(op.getLhs(), depth_dim + !layout.lhs_transposed),
            right = run_along(op.getRhs(), depth_dim);
  const bool has_few_rows =
      layout.m <= kFew && !has_patches && right.stride == 1 && right.length == layout.k;
  const int64_t steps = layout.k / left.length * llvm::divideCeil(left.length, kLanes) + kSumSteps;
  // A small one is better off beside what follows it, which an epilogue would take a row at a time.
  const bool has_few_columns = is_large && layout.n <= kFew && left.stride == 1 &&
                               (has_patches || left.length == layout.k) &&
                               layout.n * steps < layout.k;
  const bool takes_inner_products = (has_few_rows && layout.k >= kMinDepth) || has_few_columns;
  const bool is_plain_f32 = dtype == f32 && !has_patches && !is_widening;
  if (!takes_inner_products && (!is_large || is_plain_f32)) return;
  mlir::Builder b(op);
  op->setAttr(kKernelAttribute,
              b.getStringAttr(takes_inner_products ? kByInnerProducts : kByPanels));
  if (has_patches) op->setAttr(kDepthRunAttribute, b.getI64IntegerAttr(left.length));
  make_bytes_differ(op);
}

}  // namespace

mlir::LogicalResult choose_matmuls(mlir::ModuleOp module, const Options& options,
                                   const Target& target) {
  module.walk([&](DotGeneralOp op) {
    if (is_in_attention(op)) return;
    if (target.grid && is_enabled(options, "implicit-operands") && choose_tiles(op)) return;
    if (goes_to_library(op, options, target)) {
      op->setAttr(kLibraryAttribute, mlir::UnitAttr::get(op.getContext()));
    } else if (!target.matmuls.use_library && is_enabled(options, "implicit-operands")) {
      choose_large_kernel(op);
    }
  });
  return mlir::success();
}

}  // namespace weft
