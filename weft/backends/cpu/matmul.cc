#include "weft/backends/cpu/matmul.h"

#include <numeric>

namespace weft {
namespace {

using mlir::Value;
using mlir::ValueRange;
using stablehlo::DotGeneralOp;

// One matrix of the batch, or `share` of its rows or of its depth, from `offset`.
class TileEmitter {
 public:
  TileEmitter(const KernelContext& k, DotGeneralOp op, IndexExpr batch, const IndexExpr& offset,
              int64_t share)
      : k_(k),
        op_(op),
        layout_(op),
        batch_(std::move(batch)),
        first_row_(layout_.accumulates() ? 0 : offset),
        first_step_(layout_.accumulates() ? offset : 0),
        height_(layout_.accumulates() ? layout_.m : share),
        depth_(layout_.accumulates() ? share : layout_.k),
        lanes_(k.plan.processor.lanes(ir::dtype_of(op))),
        sums_(k.plan.processor.vector_registers * 3 / 4),
        zero_(k.elements.ops().constant(ir::dtype_of(op), 0)),
        absorbs_(k.plan.triangle && k.plan.triangle->absorbers.contains(op)) {}

  void emit() {
    if (depth_ < layout_.k) clear_if_first();
    const int64_t width = lanes_ * sums_ / 6;
    if (absorbs_ || !k_.is_cut_short(op_)) {
      return k_.nest.for_each_vector(layout_.n, width,
                                     [&](const IndexExpr& columns) { emit_strip(columns); });
    }
    k_.for_live_vectors(width, {}, [&](const IndexExpr& i, ValueRange) {
      emit_strip(i * width + k_.nest.lanes(width));
      return Values();
    });
  }

 private:
  void clear_if_first() {
    const int64_t size = layout_.m * layout_.n;
    k_.nest.when(k_.nest.test_within(first_step_, 0, 0), [&] {
      k_.nest.for_each_vector(size, lanes_, [&](const IndexExpr& i) {
        k_.elements.store(op_, batch_ * size + i, zero_);
      });
    });
  }

  // The sums fill three quarters of the registers, and the rest hold operands.
  void emit_strip(const IndexExpr& columns) {
    const int64_t most = std::min<int64_t>(
        kMaxTileRows, sums_ / llvm::divideCeil(k_.nest.width_of(columns), lanes_));
    const int64_t rows = llvm::divideCeil(height_, llvm::divideCeil(height_, most));
    const int64_t tiles = height_ / rows, rest = height_ % rows;
    const auto whole = [&](const IndexExpr& i) { emit_tile(first_row_ + i * rows, rows, columns); };
    const auto last = [&] { emit_tile(first_row_ + tiles * rows, rest, columns); };
    if (!absorbs_ || !layout_.lhs_transposed) {
      k_.nest.repeat(tiles, whole);
      if (rest > 0) last();
      return;
    }
    const Value needed = k_.b.min(k_.b.div(k_.b.add(k_.needed_columns, rows - 1), rows), tiles);
    k_.nest.loop(0, needed, {0, tiles - 1}, {}, [&](const IndexExpr& i, ValueRange) {
      whole(i);
      return Values();
    });
    if (rest > 0) k_.nest.when(k_.b.compare(k_.needed_columns, Relation::gt, tiles * rows), last);
  }

  void emit_tile(const IndexExpr& top, int64_t rows, const IndexExpr& columns) {
    const auto position = [&](int64_t i) {
      return (batch_ * layout_.m + top + i) * layout_.n + columns;
    };
    Values totals;
    for (int64_t i = 0; i < rows; ++i) {
      totals.push_back(depth_ < layout_.k ? k_.elements.load(op_, position(i))
                                          : k_.b.splat(zero_, k_.nest.width_of(columns)));
    }
    const int64_t unroll = std::gcd<int64_t>(depth_, depth_ <= 4 ? depth_ : 2);
    const auto steps = [&](const IndexExpr& i, ValueRange before) {
      Values now(before);
      for (int64_t j = 0; j < unroll; ++j)
        now = multiply_add(k_, op_, batch_, top, columns, first_step_ + i * unroll + j, now);
      return now;
    };
    totals = absorbs_ && !layout_.lhs_transposed ? k_.for_live_vectors(unroll, totals, steps)
                                                 : k_.nest.repeat(depth_ / unroll, totals, steps);
    for (auto [i, total] : llvm::enumerate(totals)) k_.produce(op_, position(i), total);
  }

  const KernelContext& k_;
  DotGeneralOp op_;
  const MatmulLayout layout_;
  const IndexExpr batch_, first_row_, first_step_;
  const int64_t height_, depth_, lanes_, sums_;
  const Value zero_;
  const bool absorbs_;
};

}  // namespace

void emit_matmul(const KernelContext& k, const Stage& stage) {
  auto op = cast<DotGeneralOp>(stage.roots[0]);
  const MatmulLayout layout(op);
  // This tile holds whole matrices, or some rows of one, or, if it accumulates, a part of the
  // depth.
  const auto [start, count, step] = k.part_of(stage.extent);
  const int64_t side = layout.accumulates() ? layout.k : layout.m;
  const int64_t share = std::gcd(std::gcd(count, side), step);
  k.nest.repeat(count / share, [&](const IndexExpr& part) {
    const IndexExpr first = start + part * share;
    const IndexExpr batch = k.nest.space().floor_div(first, side);
    TileEmitter(k, op, batch, first - batch * side, share).emit();
  });
}

}  // namespace weft
