#include "weft/backends/gpu/tiled_matmul.h"

#include "weft/backends/steps/kernel_info.h"
#include "weft/passes/target.h"
#include "weft/passes/transforms/round_matmuls.h"

namespace weft::gpu {
namespace {

using mlir::Value;
using stablehlo::DotGeneralOp;

// A block's part of the result, and the depth that it takes at once.
struct Blocking {
  Blocking(ir::FusionOp fusion, const Options& options)
      : stages(stages_of(fusion)),
        op(cast<DotGeneralOp>(stages[0].roots[0])),
        layout(op),
        format(TileFormat::of(op->getOperands(), matmul_precision_of(op, options) != "highest")),
        rows(std::min(kGridTileSide, format.padded(layout.m))),
        columns(std::min(kGridTileSide, format.padded(layout.n))),
        depth(std::min<int64_t>(128 / size_of(format.dtype), format.padded(layout.k))),
        blocks{layout.batch, llvm::divideCeilSigned(layout.m, rows),
               llvm::divideCeilSigned(layout.n, columns)} {}

  int64_t buffer_bytes() const { return (rows + columns) * format.pitch(depth); }

  std::vector<Stage> stages;
  DotGeneralOp op;
  MatmulLayout layout;
  TileFormat format;
  int64_t rows, columns, depth;
  ir::Dims blocks;
};

void emit_block(const BlockContext& k, const Blocking& s) {
  CodeBuilder& b = k.b;
  DotGeneralOp op = s.op;
  const TileEmitter tiles(k, s.format);
  const Index place = k.nest.space().delinearize(k.block, s.blocks);
  const IndexExpr top = place[1] * s.rows, left = place[2] * s.columns;
  const int64_t steps = llvm::divideCeil(s.layout.k, s.depth);
  const auto tiles_in = [&](Value buffer) {
    const Value start = b.mul(buffer, s.buffer_bytes());
    return std::pair(
        tiles.tile_at(start, s.rows, s.depth),
        tiles.tile_at(b.add(start, s.rows * s.format.pitch(s.depth)), s.columns, s.depth));
  };
  const Values sums = tiles.for_tiles(
      tiles.number(0), tiles.number(steps), tiles.zeros(s.columns, ir::dtype_of(op)),
      [&](Value step, Value buffer) {
        const auto [rows, columns] = tiles_in(buffer);
        const IndexExpr depth = k.nest.variable(step, {0, steps - 1}) * s.depth;
        tiles.fetch(rows, {op.getLhs(), s.layout.lhs_transposed}, place[0], top, depth);
        tiles.fetch(columns, {op.getRhs(), /*is_transposed=*/true}, place[0], left, depth);
      },
      [&](Value, Value buffer, mlir::ValueRange before) {
        const auto [rows, columns] = tiles_in(buffer);
        return tiles.multiply(rows, columns, before);
      });

  // The sums go through shared memory, so that the epilogue's code is there once and coalesces.
  const auto kept_at = [&](const IndexExpr& position) {
    return b.advance(k.shared_memory, sums[0].getType(), k.nest.value_of(position));
  };
  for (auto [i, sum] : llvm::enumerate(sums))
    b.store(sum, kept_at(tiles.row_of(i) * s.columns + tiles.column_of(i)));
  k.thread.barrier();
  k.team.distribute(s.rows * s.columns, [&](const IndexExpr& i) {
    const IndexExpr down = k.nest.space().floor_div(i, s.columns);
    when_below(k.nest, top + down, s.layout.m, nullptr, [&](const IndexExpr& row) {
      when_below(k.nest, left + i - down * s.columns, s.layout.n, nullptr,
                 [&](const IndexExpr& column) {
                   const IndexExpr position = (place[0] * s.layout.m + row) * s.layout.n + column;
                   const Value sum = b.load(kept_at(i), sums[0].getType());
                   k.elements.remember(op, position, sum);
                   for (const Stage& stage : llvm::drop_begin(s.stages))
                     emit_position(k, stage, position);
                   k.produce(op, position, sum);
                 });
    });
  });
}

}  // namespace

TiledPlan plan_tiled_matmul(ir::FusionOp fusion, const Options& options) {
  const Blocking s(fusion, options);
  const int64_t sum_bytes = s.rows * s.columns * size_of(ir::dtype_of(s.op->getResult(0)));
  return {{{.name = "convolution",
            .launch = {product(s.blocks), s.rows / kWarpRows * kWarpSize,
                       std::max(2 * s.buffer_bytes(), sum_bytes)},
            .format = s.format,
            .matmul_flops = 2 * element_count(s.op->getResult(0)) * s.layout.k,
            .other_operations = s.stages.size() > 1 ? s.stages[1].work : 0,
            .bytes = kernel_info_of(fusion, "", options).bytes,
            .emit = [s](const BlockContext& k) { emit_block(k, s); }}}};
}

}  // namespace weft::gpu
