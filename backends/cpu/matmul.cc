#include "weft/backends/cpu/matmul.h"

#include <numeric>

namespace weft {
namespace {

using mlir::Value;
using mlir::ValueRange;
using stablehlo::DotGeneralOp;

Index lhs_index(const KernelContext& k, DotGeneralOp op, const IndexExpr& batch, const IndexExpr& m,
                const IndexExpr& depth) {
  return MatmulLayout(op).lhs_transposed ? matrix_index(k, op.getLhs(), batch, depth, m)
                                         : matrix_index(k, op.getLhs(), batch, m, depth);
}

}  // namespace

Index matrix_index(const KernelContext& k, Value matrix, const IndexExpr& batch,
                   const IndexExpr& row, const IndexExpr& column) {
  Index index = k.nest.space().delinearize(batch, shape_of(matrix).drop_back(2));
  index.insert(index.end(), {row, column});
  return index;
}

Values transpose_square(CodeBuilder& b, Values lines) {
  // Within 16-byte parts, then between them: the shuffles that vector units have.
  const int64_t size = lines.size();
  const auto exchange = [&](int64_t distance, auto source_of) {
    for (int64_t i = 0; i < size; ++i) {
      if (i & distance) continue;
      const Value x = lines[i], y = lines[i + distance];
      for (int64_t high : {0, 1}) {
        lines[i + high * distance] =
            b.shuffle(x, y, llvm::map_to_vector(llvm::seq(size), [&](int64_t lane) {
                        return source_of(lane, high);
                      }));
      }
    }
  };
  for (int64_t distance : {2, 1}) {
    exchange(distance, [&](int64_t lane, int64_t high) {
      return (lane & 1) * size + (lane & ~3) + 2 * high + (lane & 3) / 2;
    });
  }
  for (int64_t distance = 4; distance < size; distance *= 2) {
    exchange(distance, [&](int64_t lane, int64_t high) {
      return (lane & distance ? size : 0) + (lane & ~distance) + high * distance;
    });
  }
  return lines;
}

void emit_matmul(const KernelContext& k, const Stage& stage) {
  auto op = cast<DotGeneralOp>(stage.roots[0]);
  const MatmulLayout layout(op);
  const DType dtype = ir::dtype_of(op);
  // The sums fill three quarters of the registers, and the rest hold operands.
  const int64_t lanes = k.plan.target.lanes(dtype), sums = k.plan.target.vector_registers * 3 / 4;
  const int64_t width = lanes * sums / 6;
  // This row holds whole matrices, or some rows of one, or, if it accumulates, a part of the depth.
  const int64_t count = stage.rows / k.plan.rows, side = layout.accumulates() ? layout.k : layout.m;
  const int64_t share = std::gcd(count, side);
  const int64_t height = layout.accumulates() ? layout.m : share,
                depth = layout.accumulates() ? share : layout.k;

  k.nest.repeat(count / share, [&](const IndexExpr& part) {
    const IndexExpr first = k.row * count + part * share;
    const IndexExpr batch = k.nest.space().floor_div(first, side), offset = first - batch * side;
    const IndexExpr first_row = layout.accumulates() ? 0 : offset,
                    first_step = layout.accumulates() ? offset : 0;
    const Value starts_sum = k.nest.test_within(first_step, 0, 0);

    const auto tile = [&](const IndexExpr& top, int64_t rows, const IndexExpr& columns) {
      const auto position = [&](int64_t i) {
        return (batch * layout.m + top + i) * layout.n + columns;
      };
      Values totals(rows, k.b.splat(k.elements.ops().constant(dtype, 0), k.nest.width_of(columns)));
      for (auto [i, total] : llvm::enumerate(totals)) {
        if (depth < layout.k)
          total = k.b.select(starts_sum, total, k.elements.load(op, position(i)));
      }
      totals = k.nest.repeat(depth, totals, [&](const IndexExpr& step, ValueRange now) {
        const Value right = k.elements.element(
            op.getRhs(), matrix_index(k, op.getRhs(), batch, first_step + step, columns));
        Values next;
        for (auto [i, total] : llvm::enumerate(now)) {
          const Value left =
              k.elements.element(op.getLhs(), lhs_index(k, op, batch, top + i, first_step + step));
          next.push_back(k.b.fma(left, right, total));
        }
        return next;
      });
      for (auto [i, total] : llvm::enumerate(totals)) k.produce(op, position(i), total);
    };
    k.nest.for_each_vector(layout.n, width, [&](const IndexExpr& columns) {
      constexpr int64_t kMaxRows = 12;  // Each takes a general register or an offset.
      const int64_t most =
          std::min<int64_t>(kMaxRows, sums / llvm::divideCeil(k.nest.width_of(columns), lanes));
      const int64_t rows = llvm::divideCeil(height, llvm::divideCeil(height, most)),
                    rest = height % rows;
      k.nest.repeat(height / rows,
                    [&](const IndexExpr& i) { tile(first_row + i * rows, rows, columns); });
      if (rest > 0) tile(first_row + (height - rest), rest, columns);
    });
  });
}

}  // namespace weft
