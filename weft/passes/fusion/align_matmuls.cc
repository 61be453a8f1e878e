// A library's kernels for tensor cores need every row of a matrix to start at a multiple of 16
// bytes, so odd dimensions are padded with zeros. For bytes, both operands must also lie along the
// depth. Assumes `choose-matmuls` has run, and that no `simplify` follows.

#include "weft/ir/builder.h"
#include "weft/passes/analysis/layouts.h"
#include "weft/passes/analysis/matmul_operands.h"
#include "weft/passes/analysis/views.h"
#include "weft/passes/fusion/library_matmul.h"
#include "weft/passes/pipeline.h"
#include "weft/passes/transforms/round_matmuls.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Dims;
using mlir::Operation;
using mlir::Value;

constexpr int64_t kRowAlignment = 16;

// `op` once more, on another operand.
Value repeat_on(ir::Builder& b, Operation* op, Value x, ir::DimsRef shape, DType dtype) {
  Operation* copy = b.clone(*op);
  copy->setOperand(0, x);
  copy->getResult(0).setType(b.type(dtype, shape));
  return copy->getResult(0);
}

bool swaps_matrices(Operation* op) {
  auto transpose = dyn_cast<TransposeOp>(op);
  if (!transpose) return false;
  const int64_t rank = ir::rank_of(transpose);
  return transpose.getPermutation() ==
         ir::DimsRef(ir::join(ir::dim_range(0, rank - 2), {rank - 1, rank - 2}));
}

class Aligner {
 public:
  void align(DotGeneralOp op, int64_t element_bytes) {
    const MatmulLayout layout(op);
    const bool has_bytes = element_bytes == 1;
    const auto [lhs, rhs] = library_operands(op);
    const auto padded = [&](int64_t size, bool is_along_rows) -> int64_t {
      return is_along_rows ? llvm::alignTo(size, kRowAlignment / element_bytes) : size;
    };
    const int64_t m = padded(layout.m, lhs.layout.transposed && !has_bytes),
                  n = padded(layout.n, true);
    const int64_t k =
        padded(layout.k, !lhs.layout.transposed || rhs.layout.transposed || has_bytes);
    // For thin matrices, the copies would cost more than the kernel saves.
    constexpr int64_t kMinSide = 64;
    if (!has_bytes &&
        (std::min({m, n, k}) < kMinSide || (m == layout.m && n == layout.n && k == layout.k)))
      return;

    ir::Builder b(op);
    op->setOperand(0,
                   layout.lhs_transposed ? pad(b, op.getLhs(), k, m) : pad(b, op.getLhs(), m, k));
    op->setOperand(1, pad(b, op.getRhs(), k, n));
    // The library rounds its result before the padding is cut off.
    Value result = op.getResult();
    while (result.hasOneUse() && isa<ReshapeOp>(*result.user_begin()))
      result = result.user_begin()->getResult(0);
    if (result.hasOneUse() && narrows_library_result(*result.user_begin()))
      result = result.user_begin()->getResult(0);
    const Dims shape(shape_of(op));
    auto wider = cast<DotGeneralOp>(b.clone(*op));
    wider.getResult().setType(
        b.type(ir::dtype_of(op), ir::join(ir::DimsRef(shape).drop_back(2), {m, n})));
    result.replaceAllUsesWith(
        b.reshape(b.slice(b.convert(wider, ir::dtype_of(result)), Dims(shape.size()), shape),
                  shape_of(result)));
    if (has_bytes) lay_along_depth(wider);
  }

 private:
  // Pads what is stored, beneath transposes and conversions. Matmuls that read it share the copy.
  Value pad(ir::Builder& b, Value x, int64_t rows, int64_t columns) {
    const Dims shape = ir::join(shape_of(x).drop_back(2), {rows, columns});
    if (ir::DimsRef(shape) == shape_of(x)) return x;
    if (Operation* op = x.getDefiningOp()) {
      if (swaps_matrices(op)) return b.transpose_matrices(pad(b, op->getOperand(0), columns, rows));
      if (is_widening(op) || op->hasAttr(kMatmulRoundingAttribute))
        return repeat_on(b, op, pad(b, op->getOperand(0), rows, columns), shape, ir::dtype_of(x));
      if (is_view(op) && size_of(narrow_dtype(x)) < size_of(ir::dtype_of(x)))
        return b.convert(pad(b, before_widening(b, x), rows, columns), ir::dtype_of(x));
    }
    Value& padded =
        pads_[{strip_reshapes(x), x.getType(), b.type(ir::dtype_of(x), shape), b.getBlock()}];
    if (padded) return padded;
    Dims high(shape);
    for (auto [count, size] : llvm::zip(high, shape_of(x))) count -= size;
    return padded = b.pad(x, b.scalar(ir::dtype_of(x), 0), Dims(shape.size()), high);
  }

  static void lay_along_depth(DotGeneralOp op) {
    ir::Builder b(op);
    for (const int position : {0, 1})
      op->setOperand(position, b.convert(before_widening(b, op->getOperand(position)), i32));
    for (const int position : {0, 1}) {
      const auto [source, layout] = library_operands(op)[position];
      if (ir::dtype_of(source) == i8 && layout.transposed == (position == 1) &&
          (layout.offset | layout.stride | layout.batch_stride) % kRowAlignment == 0)
        continue;
      const bool has_depth_first = position == 1 || MatmulLayout(op).lhs_transposed;
      const Value bytes = before_widening(b, op->getOperand(position));
      const Value lines =
          b.transpose_matrices(has_depth_first ? bytes : b.transpose_matrices(bytes));
      lines.getDefiningOp()->setAttr(kPackedAttribute, b.getUnitAttr());
      op->setOperand(position,
                     b.convert(has_depth_first ? b.transpose_matrices(lines) : lines, i32));
    }
  }

  llvm::DenseMap<std::tuple<Value, mlir::Type, mlir::Type, mlir::Block*>, Value> pads_;
};

}  // namespace

mlir::LogicalResult align_matmuls(mlir::ModuleOp module, const Options& options,
                                  const Target& target) {
  if (!target.matmuls.use_library) return mlir::success();
  llvm::SmallVector<DotGeneralOp> dots;
  module.walk([&](DotGeneralOp op) {
    if (op->hasAttr(kLibraryAttribute)) dots.push_back(op);
  });
  Aligner aligner;
  for (DotGeneralOp op : dots) {
    const DType dtype = ir::dtype_of(op) == i32 ? i8 : ir::dtype_of(library_operands(op)[0].source);
    if (size_of(dtype) < 4 || (dtype == f32 && matmul_precision_of(op, options) != "highest"))
      aligner.align(op, size_of(dtype));
  }
  module.walk([](mlir::Block* block) { erase_dead_ops(*block); });
  return mlir::success();
}

}  // namespace weft
