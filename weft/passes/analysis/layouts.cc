#include "weft/passes/analysis/layouts.h"

#include "weft/passes/target.h"

namespace weft {
namespace {

using namespace stablehlo;

// Accumulating leaves only the groups to share between threads.
constexpr int64_t kMinAccumulatedGroups = 4;
// The right operand of a small matmul stays in the second-level cache while rows stream past it.
constexpr int64_t kSmallMatmulBytes = kCoreCacheBytes / 4;
// A batch of narrow ones, as in attention, may stream it from the third level instead. That costs
// less than storing the scores would, if there are matrices enough to stay in one kernel.
constexpr int64_t kMinNarrowBatch = 8, kNarrowSide = 128, kNarrowMatmulBytes = 4 * kCoreCacheBytes;
// Below this many multiply-adds, packing operands costs more than it saves.
constexpr int64_t kSmallMatmulWork = 1 << 22;
// A right operand of so few elements has nothing to pack, and rows too short for an epilogue.
constexpr int64_t kTinyOperand = 256;

}  // namespace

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
         (!rounds || reduced <= kMaxAccumulatedRows);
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
  m = ir::matrix_rows(op.getResult());
  n = shape.back();
  k = ir::matrix_rows(op.getRhs());
  lhs_transposed = op.getDotDimensionNumbers().getLhsContractingDimensions()[0] == shape.size() - 2;
  const auto kernel = op->getAttrOfType<mlir::StringAttr>(kKernelAttribute);
  const auto run = op->getAttrOfType<mlir::IntegerAttr>(kDepthRunAttribute);
  takes_inner_products = kernel && kernel.getValue() == kByInnerProducts;
  reads_patches = static_cast<bool>(run);
  depth_run = run ? run.getInt() : k;
  is_large = kernel || op->hasAttr(kLibraryAttribute) ||
             (ir::dtype_of(op.getResult()) == f32 && outgrows_small_kernel(sizeof(float)));
}

bool MatmulLayout::outgrows_small_kernel(int64_t element_bytes) const {
  const int64_t resident_bytes = (accumulates() ? m : k) * n * element_bytes;
  const bool is_narrow =
      batch >= kMinNarrowBatch && std::min(accumulates() ? m : k, n) <= kNarrowSide;
  return resident_bytes > (is_narrow ? kNarrowMatmulBytes : kSmallMatmulBytes) ||
         (batch < kMinAccumulatedGroups && m * n * k > kSmallMatmulWork && k * n > kTinyOperand);
}

bool MatmulLayout::accumulates() const { return lhs_transposed && batch >= kMinAccumulatedGroups; }

}  // namespace weft
