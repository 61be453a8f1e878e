// Gives every dot_general the one form that kernels know: [batch..., m, k] or [batch..., k, m], by
// [batch..., k, n]. The transposes and reshapes that this adds are views, and mostly become
// strides. A product with a vector reads each element once, so most become a reduction, which
// fuses. So does the multiplication that an outer product becomes.

#include "mlir/IR/TypeUtilities.h"

#include "weft/ir/builder.h"
#include "weft/passes/analysis/access.h"
#include "weft/passes/analysis/matmul_operands.h"
#include "weft/passes/expand/expand.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using ir::dim_range;
using ir::Dims;
using ir::DimsRef;
using ir::join;
using ir::pick;
using mlir::Value;

struct Factor {
  Factor(Value value, DimsRef batch, DimsRef contracted)
      : value(value),
        batch(batch),
        contracted(contracted),
        free(ir::other_dims(ir::rank_of(value), batch, contracted)) {}

  Dims sizes(DimsRef dims) const { return pick(shape_of(value), dims); }
  int64_t size(DimsRef dims) const { return product(sizes(dims)); }

  // The shortest step in memory along any of `dims`, through whatever views lie in between.
  int64_t least_stride(DimsRef dims) const {
    IndexSpace space;
    Index index = space.add_variables(shape_of(value));
    Value source = value;
    for (mlir::Operation* view; (view = source.getDefiningOp()) && is_view(view);
         source = view->getOperand(0)) {
      index = operand_index(space, view, index);
    }
    const IndexExpr position = space.linearize(index, shape_of(source));
    int64_t least = kMaxElements;
    for (int64_t d : dims) {
      if (const int64_t stride = std::abs(position.coefficient_of(d)); stride > 0)
        least = std::min(least, stride);
    }
    return least;
  }

  // The same factor, as dimensions of what it is a transpose of.
  Factor in_memory_order() const {
    auto transpose = value.getDefiningOp<stablehlo::TransposeOp>();
    if (!transpose) return *this;
    const DimsRef order = transpose.getPermutation();
    Factor source(transpose.getOperand(), pick(order, batch), pick(order, contracted));
    source.free = pick(order, free);
    return source;
  }

  Value as_matrix(ir::Builder& b, DimsRef rows, DimsRef columns) const {
    return b.reshape(b.transpose(value, join(batch, rows, columns)),
                     join(sizes(batch), {size(rows), size(columns)}));
  }

  // Repeats it over `shape`, where its batch and `kept` become `dims`. What is left has size 1.
  Value spread(ir::Builder& b, DimsRef kept, DimsRef shape, DimsRef dims) const {
    const Dims order = join(batch, kept);
    const Value moved = b.transpose(value, join(order, ir::other_dims(ir::rank_of(value), order)));
    return b.broadcast_in_dim(b.reshape(moved, sizes(order)), shape, dims);
  }

  Value value;
  Dims batch, contracted, free;
};

// Whether the time goes in reading weights from memory, a row for each result. A matmul's kernel
// prefetches them, and fusing would gain little.
bool streams_rows(const Factor& matrix) {
  constexpr int64_t kMinDepth = 64, kMinConverted = 1 << 16;
  Value source = matrix.value;
  for (mlir::Operation* op; (op = source.getDefiningOp()) && (is_view(op) || is_widened(source));)
    source = main_input(op);
  const bool is_large = is_widened(matrix.value) ? element_count(source) >= kMinConverted
                                                 : byte_size(source) > kCoreCacheBytes;
  if (!is_large || source.getDefiningOp() || ir::dtype_of(matrix.value) != f32 ||
      !matrix.batch.empty() || matrix.contracted.size() != 1 ||
      matrix.size(matrix.free) < kMinDepth)
    return false;
  const Run run = run_along(matrix.value, matrix.contracted[0]);
  return run.stride == 1 && run.length >= kMinDepth && run.length == matrix.size(matrix.contracted);
}

// [batch..., the matrix's free dimensions...]
Value times_vector(ir::Builder& b, const Factor& matrix, const Factor& vector) {
  const Value spread = vector.spread(b, vector.contracted, shape_of(matrix.value),
                                     join(matrix.batch, matrix.contracted));
  const Value sum = b.sum(b.mul(matrix.value, spread), matrix.contracted);
  const Dims kept = ir::other_dims(ir::rank_of(matrix.value), matrix.contracted);
  return b.transpose(
      sum, llvm::map_to_vector(join(matrix.batch, matrix.free), [&](int64_t d) -> int64_t {
        return llvm::find(kept, d) - kept.begin();
      }));
}

// [batch..., lhs's free dimensions..., rhs's free dimensions...]
Value multiply(ir::Builder& b, stablehlo::DotGeneralOp op, const Factor& lhs, const Factor& rhs) {
  const int64_t rank = lhs.batch.size();
  const bool transposed = lhs.least_stride(lhs.free) < lhs.least_stride(lhs.contracted);
  const Value left = transposed ? lhs.as_matrix(b, lhs.contracted, lhs.free)
                                : lhs.as_matrix(b, lhs.free, lhs.contracted);
  const Value result =
      b.dot_general(left, rhs.as_matrix(b, rhs.contracted, rhs.free), dim_range(0, rank),
                    dim_range(0, rank), {transposed ? rank : rank + 1}, {rank}, ir::dtype_of(op));
  ir::copy_precision(op, result);
  return b.reshape(result, join(lhs.sizes(lhs.batch), lhs.sizes(lhs.free), rhs.sizes(rhs.free)));
}

// [batch..., lhs's free dimensions..., rhs's free dimensions...], if each sum has one term.
Value outer_product(ir::Builder& b, const Factor& lhs, const Factor& rhs, DimsRef shape) {
  const int64_t rank = lhs.batch.size(), middle = rank + lhs.free.size();
  const Value left = lhs.spread(b, lhs.free, shape, dim_range(0, middle));
  const Value right =
      rhs.spread(b, rhs.free, shape, join(dim_range(0, rank), dim_range(middle, shape.size())));
  const Value product = b.mul(left, right);
  return b.add(b.zeros_like(product), product);  // A sum starts at +0.
}

// Whether the result is only ever read with one of the left operand's dimensions innermost.
bool is_read_transposed(stablehlo::DotGeneralOp op, const Factor& lhs) {
  auto reader = op->hasOneUse() ? dyn_cast<stablehlo::TransposeOp>(*op->user_begin()) : nullptr;
  if (!reader) return false;
  for (int64_t d : llvm::reverse(reader.getPermutation())) {
    if (shape_of(op)[d] != 1)
      return d >= lhs.batch.size() && d < lhs.batch.size() + lhs.free.size();
  }
  return false;
}

// Whether the right operand's columns would leave vectors empty that the left one's rows, which are
// neighbours in memory, could fill. The gradient of a narrow layer's weights is such a product.
bool is_better_swapped(const Factor& lhs, const Factor& rhs) {
  constexpr int64_t kMaxColumns = 12, kMinDepth = 64;
  const int64_t columns = rhs.size(rhs.free);
  return lhs.batch.empty() && columns <= kMaxColumns && lhs.size(lhs.free) >= 2 * columns &&
         lhs.size(lhs.contracted) >= kMinDepth && lhs.least_stride(lhs.free) == 1 &&
         !reads_patches(rhs.value);
}

bool swaps_sides(stablehlo::DotGeneralOp op, const Factor& lhs, const Factor& rhs,
                 const Target& target) {
  if (target.matmuls.use_library) return is_read_transposed(op, lhs);
  // A generated matmul reads patches in place, if they are on the left.
  if (reads_patches(lhs.value)) return false;
  if (is_better_swapped(lhs, rhs)) return true;
  return is_read_transposed(op, lhs) && !is_better_swapped(rhs, lhs);
}

// second(first(x)) as first(second(x)), where one converts elements and the other moves them.
Value commute(mlir::Operation* first, mlir::Operation* second) {
  mlir::OpBuilder b(second);
  const auto apply = [&](mlir::Operation* op, Value x) {
    mlir::Operation* copy = b.clone(*op);
    const Value model = op->getResult(0);
    copy->setOperand(0, x);
    copy->getResult(0).setType(mlir::RankedTensorType::get(
        shape_of(is_view(op) ? model : x), mlir::getElementTypeOrSelf(is_view(op) ? x : model)));
    return copy->getResult(0);
  };
  return apply(first, apply(second, first->getOperand(0)));
}

// Narrow floats are converted on the way into a product and out of it. The transposes beyond those
// conversions decide its best form, so they move next to it.
void bring_transposes_near(stablehlo::DotGeneralOp op) {
  using namespace stablehlo;
  for (mlir::OpOperand& operand : op->getOpOperands()) {
    for (mlir::OpOperand* use = &operand;; use = &use->get().getDefiningOp()->getOpOperand(0)) {
      mlir::Operation* conversion = use->get().getDefiningOp();
      if (!isa_and_present<ConvertOp, ReducePrecisionOp>(conversion)) break;
      mlir::Operation* view = conversion->getOperand(0).getDefiningOp();
      if (!isa_and_present<TransposeOp, ReshapeOp>(view)) break;
      use->set(commute(view, conversion));
    }
  }
  const auto only_reader = [](mlir::Operation* x) {
    return x && x->hasOneUse() ? *x->user_begin() : nullptr;
  };
  auto conversion = dyn_cast_if_present<ConvertOp>(only_reader(op));
  auto transpose = dyn_cast_if_present<TransposeOp>(only_reader(conversion));
  if (!transpose) return;
  transpose.getResult().replaceAllUsesWith(commute(conversion, transpose));
  transpose.erase();
  conversion.erase();
}

Value lower(stablehlo::DotGeneralOp op, const Options& options, const Target& target) {
  ir::Builder b(op);
  const auto numbers = op.getDotDimensionNumbers();
  const Factor lhs(op.getLhs(), numbers.getLhsBatchingDimensions(),
                   numbers.getLhsContractingDimensions());
  const Factor rhs(op.getRhs(), numbers.getRhsBatchingDimensions(),
                   numbers.getRhsContractingDimensions());
  // A reduction has one type. A target that accepts others takes its products with vectors too.
  if (!needs_conversions(op) && (lhs.size(lhs.free) == 1 || rhs.size(rhs.free) == 1)) {
    const auto [matrix, vector] = rhs.size(rhs.free) == 1 ? std::tie(lhs, rhs) : std::tie(rhs, lhs);
    const bool is_matmul = !target.matmuls.use_library &&
                           is_enabled(options, "implicit-operands") && streams_rows(matrix);
    return b.reshape(is_matmul ? multiply(b, op, vector, matrix)
                               : times_vector(b, matrix.in_memory_order(), vector),
                     shape_of(op));
  }
  // Short rows would leave a loop's vectors empty.
  constexpr int64_t kMinColumns = 16;
  if (!needs_conversions(op) && lhs.size(lhs.contracted) == 1 && shape_of(op).back() >= kMinColumns)
    return outer_product(b, lhs, rhs, shape_of(op));
  if (!swaps_sides(op, lhs, rhs, target)) return multiply(b, op, lhs, rhs);
  // (A B)' = B' A'. The transpose that this adds is small, or cancels the reader's.
  const int64_t rank = lhs.batch.size(), middle = rank + rhs.free.size();
  return b.transpose(
      multiply(b, op, rhs, lhs),
      join(dim_range(0, rank), dim_range(middle, ir::rank_of(op)), dim_range(rank, middle)));
}

}  // namespace

mlir::LogicalResult lower_dots(mlir::ModuleOp module, const Options& options,
                               const Target& target) {
  llvm::SmallVector<stablehlo::DotGeneralOp> dots;
  module.walk([&](stablehlo::DotGeneralOp op) { dots.push_back(op); });
  for (stablehlo::DotGeneralOp op : dots) {
    bring_transposes_near(op);
    op.getResult().replaceAllUsesWith(lower(op, options, target));
    op.erase();
  }
  return mlir::success();
}

}  // namespace weft
