// A matmul that is a stage of a larger kernel, as in attention, or that cuBLASLt does not take.
// Each thread holds a tile of sums in registers. Where the tiles are too few for the block, several
// lanes of a warp share each one's depth.

#include <numeric>

#include "weft/backends/gpu/stages.h"
#include "weft/runtime/gpu/kernel_abi.h"

namespace weft::gpu {
namespace {

using mlir::Value;
using stablehlo::DotGeneralOp;

constexpr int64_t kTileBytes = 128;

class MatmulEmitter {
 public:
  // This tile holds whole matrices, or some rows of one, or, if it accumulates, a part of the
  // depth.
  MatmulEmitter(const KernelContext& k, const Stage& stage)
      : k_(k),
        op_(cast<DotGeneralOp>(stage.roots[0])),
        layout_(op_),
        count_(stage.extent / k.plan.tiles),
        side_(layout_.accumulates() ? layout_.k : layout_.m),
        share_(std::gcd(count_, side_)),
        height_(layout_.accumulates() ? layout_.m : share_),
        depth_(layout_.accumulates() ? share_ : layout_.k),
        steps_at_once_(std::gcd<int64_t>(depth_, 4)),
        zero_(k.elements.ops().constant(ir::dtype_of(op_), 0)),
        absorbs_(k.plan.triangle && k.plan.triangle->absorbers.contains(op_)) {
    choose_tile();
  }

  void emit() {
    if (depth_ < layout_.k) clear_if_first();
    k_.team.split(product(tiles()), slices_,
                  [&](const IndexExpr& tile, const Team& group, Value leads) {
                    emit_tile(k_.nest.space().delinearize(tile, tiles()), group, leads);
                  });
  }

 private:
  ir::Dims tiles() const { return {count_ / share_, height_ / rows_, layout_.n / width_}; }

  void choose_tile() {
    const int64_t bytes = std::max<int64_t>(size_of(ir::dtype_of(op_)), sizeof(float));
    if (k_.team.size() > 1) width_ = std::gcd(layout_.n, kBufferAlignment / bytes);
    const auto take_fewer_rows = [&] {
      do --rows_;
      while (height_ % rows_ != 0 || (absorbs_ && kTriangleUnit % rows_ != 0));
    };
    const auto leaves_threads_idle = [&] {
      return 2 * product(tiles()) * slices_ <= k_.team.size();
    };
    rows_ = kTileBytes / kBufferAlignment + 1;
    take_fewer_rows();
    while (leaves_threads_idle() && slices_ < kWarpSize && 4 * slices_ * steps_at_once_ <= depth_)
      slices_ *= 2;
    while (leaves_threads_idle() && rows_ > 1) take_fewer_rows();
  }

  void clear_if_first() {
    const int64_t size = layout_.m * layout_.n;
    const IndexExpr first = k_.tile * count_, batch = k_.nest.space().floor_div(first, side_);
    k_.nest.when(k_.nest.test_within(first - batch * side_, 0, 0), [&] {
      k_.team.distribute(size / width_, [&](const IndexExpr& i) {
        k_.elements.store(op_, batch * size + i * width_ + k_.nest.lanes(width_), zero_);
      });
    });
    k_.team.wait_for_all();
  }

  void emit_tile(const Index& tile, const Team& group, Value leads) {
    const IndexExpr first = k_.tile * count_ + tile[0] * share_;
    const IndexExpr batch = k_.nest.space().floor_div(first, side_), offset = first - batch * side_;
    const IndexExpr top = tile[1] * rows_ + (layout_.accumulates() ? 0 : offset);
    const IndexExpr first_step = layout_.accumulates() ? offset : 0;
    const IndexExpr left = tile[2] * width_, columns = left + k_.nest.lanes(width_);

    // Under a causal mask, a tile has less depth, or is left out. Then it still joins the shuffles.
    const int64_t turns = depth_ / steps_at_once_;
    IndexExpr live_turns = turns;
    if (absorbs_ && !layout_.lhs_transposed) {
      live_turns = k_.nest.space().floor_div(k_.live_columns, steps_at_once_);
    } else if (k_.is_cut_short(op_)) {
      const Value is_live = k_.nest.test_within(k_.live_columns - (absorbs_ ? top : left), 1,
                                                k_.plan.triangle->columns);
      if (is_live) live_turns = k_.nest.variable(k_.b.select(is_live, turns, 0), {0, turns});
      leads = k_.b.both(leads, is_live);
    }
    Values totals = group.fold(turns, live_turns, Values(rows_, k_.b.splat(zero_, width_)),
                               [&](const IndexExpr& turn, mlir::ValueRange before) {
                                 Values now(before);
                                 for (int64_t i = 0; i < steps_at_once_; ++i) {
                                   now = multiply_add(k_, op_, batch, top, columns,
                                                      first_step + turn * steps_at_once_ + i, now);
                                 }
                                 return now;
                               });
    for (Value& total : totals)
      total = group.across_warp(total, [&](Value a, Value b) { return k_.b.add(a, b); });
    k_.nest.when(leads, [&] {
      for (auto [i, total] : llvm::enumerate(totals)) {
        const IndexExpr position = (batch * layout_.m + top + i) * layout_.n + columns;
        k_.produce(op_, position,
                   depth_ < layout_.k ? k_.b.add(k_.elements.load(op_, position), total) : total);
      }
    });
  }

  const KernelContext& k_;
  DotGeneralOp op_;
  const MatmulLayout layout_;
  const int64_t count_, side_, share_, height_, depth_, steps_at_once_;
  const Value zero_;
  const bool absorbs_;
  int64_t rows_ = 1, width_ = 1, slices_ = 1;  // Of a tile.
};

}  // namespace

void emit_matmul(const KernelContext& k, const Stage& stage) { MatmulEmitter(k, stage).emit(); }

}  // namespace weft::gpu
