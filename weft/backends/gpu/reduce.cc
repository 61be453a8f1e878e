// Reductions within a block: along rows by warp shuffles, and down columns by one thread each.

#include <bit>
#include <numeric>

#include "weft/backends/gpu/stages.h"
#include "weft/runtime/gpu/kernel_abi.h"

namespace weft::gpu {

using mlir::Value;
using stablehlo::ReduceOp;

void emit_row_reduce(const KernelContext& k, const Stage& stage) {
  auto op = cast<ReduceOp>(stage.roots[0]);
  const ReduceLayout layout(op);
  const DType dtype = ir::dtype_of(op.getResult(0));
  const int64_t count = stage.extent / k.plan.tiles;
  // A long row of any length is taken in vectors, and then the few elements that are left.
  constexpr int64_t kLongRow = 1024;
  const int64_t run =
      std::gcd(layout.innermost, contiguous_run(op.getInputs()[0], is_inlined_in_fusion));
  const bool is_long = run == layout.reduced && run >= kLongRow && !k.is_cut_short(op);
  const int64_t width = is_long ? k.plan.width : std::gcd(k.plan.width, run);
  const int64_t vectors = layout.reduced / width;
  const IndexExpr live =
      k.is_cut_short(op) ? k.nest.space().floor_div(k.live_columns, width) : vectors;
  // At least a warp for a long row, so that loads coalesce. More only if all rows run at once.
  const int64_t spare = std::bit_floor<uint64_t>(k.team.size() / count);
  const int64_t group_size = std::min<int64_t>({std::max<int64_t>(spare, kWarpSize), k.team.size(),
                                                int64_t(std::bit_ceil<uint64_t>(vectors))});

  const CommutativeReduce reduce(k, op);
  const auto combine = [&](Value a, Value b) { return reduce.combine(a, b); };
  k.team.split(count, group_size, [&](const IndexExpr& row, const Team& group, Value leads) {
    const IndexExpr result = k.tile * count + row;
    const Value partial = group.fold(
        vectors, live, k.b.splat(reduce.identity(), width),
        [&](const IndexExpr& i, mlir::ValueRange now) -> Values {
          return {combine(now[0], reduce.element(result, i * width + k.nest.lanes(width)))};
        },
        op)[0];
    Value total = reduce.across_lanes(partial);
    if (const int64_t rest = layout.reduced % width; rest > 0) {
      total =
          group.fold(rest, rest, total, [&](const IndexExpr& i, mlir::ValueRange now) -> Values {
            return {combine(now[0], reduce.element(result, i + vectors * width))};
          })[0];
    }
    total = group.across_warp(total, combine);
    const int64_t warps = group_size / kWarpSize;
    const IndexExpr warp = k.nest.space().floor_div(k.team.member(), kWarpSize);
    if (warps > 1) {
      k.nest.when(k.nest.test_within(k.team.member() - warp * kWarpSize, 0, 0),
                  [&] { k.put(total, dtype, warp); });
      k.team.wait_for_all();
    }
    k.nest.when(leads, [&] {
      for (int64_t i = 1; i < warps; ++i) total = combine(total, k.take(dtype, warp + i));
      reduce.finish(result, total);
    });
  });
}

void emit_accumulate(const KernelContext& k, const Stage& stage) {
  auto op = cast<ReduceOp>(stage.roots[0]);
  const ReduceLayout layout(op);
  // This tile holds `count` rows of the input: whole groups of them, or a part of one.
  const int64_t count = stage.extent / k.plan.tiles, rows = std::gcd(count, layout.reduced);
  const int64_t columns = count / rows * layout.trailing;
  const int64_t width = width_for(k.plan, stage, columns, contiguous_run(stage), k.team.size());
  k.team.distribute(columns / width, [&](const IndexExpr& i) {
    const IndexExpr part = k.nest.space().floor_div(i * width, layout.trailing);
    accumulate_rows(k, op, k.tile * count + part * rows, rows,
                    i * width - part * layout.trailing + k.nest.lanes(width));
  });
}

}  // namespace weft::gpu
