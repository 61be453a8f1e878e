// A large reduction over leading dimensions has too few results to share between threads, and
// cannot join a kernel that works tile by tile. This splits it into one that reduces blocks, and a
// small one over the blocks. The split depends on the shape alone, so any number of threads gives
// the same bits. An argmax is split too, into a maximum and a search for it.

#include "weft/passes/analysis/access.h"
#include "weft/passes/expand/expand.h"
#include "weft/passes/pipeline.h"

namespace weft {
namespace {

using mlir::Value;

constexpr int64_t kMinElements = 1 << 16;
constexpr int64_t kMinBlocks = 4;

// Zero if there is no divisor that is worth it.
int64_t largest_divisor(int64_t length, int64_t most, int64_t least = kMinBlocks) {
  for (int64_t blocks = most; blocks >= least; --blocks) {
    if (length % blocks == 0) return blocks;
  }
  return 0;
}

// Partial results are written and read once more, so they must stay small beside the input.
constexpr int64_t kMinBlockLength = 16;

int64_t blocks_for_threads(const ReduceLayout& layout) {
  constexpr int64_t kMaxPartials = 1 << 17;
  if (layout.leading >= kMinBlocks) return 0;
  const int64_t wanted = std::max<int64_t>(16, layout.reduced >> 16);
  return largest_divisor(layout.reduced,
                         std::min({wanted, layout.reduced / kMinBlockLength,
                                   kMaxPartials / (layout.leading * layout.trailing)}));
}

int64_t blocks_for_cores(const ReduceLayout& layout) {
  const int64_t blocks = blocks_for_threads(layout);
  if (!layout.rounds || layout.trailing < kMinAccumulatedColumns ||
      layout.reduced / std::max<int64_t>(blocks, 1) <= kMaxAccumulatedRows) {
    return blocks;
  }
  // Only short blocks accumulate, which reads the columns of a sum in the order of memory.
  const int64_t length = largest_divisor(layout.reduced, kMaxAccumulatedRows, kMinBlockLength);
  return length == 0 ? blocks : layout.reduced / length;
}

// A block of threads shares a row, and a single thread sums a column.
int64_t blocks_for_grid(const ReduceLayout& layout, Target::Grid grid) {
  constexpr int64_t kMinRowLength = 4096;
  if (layout.trailing == 1)
    return largest_divisor(layout.reduced,
                           std::min(grid.blocks / layout.leading, layout.reduced / kMinRowLength));
  return largest_divisor(
      layout.reduced, std::min({grid.blocks / 2, grid.threads / (layout.leading * layout.trailing),
                                layout.reduced / kMinBlockLength}));
}

// One block takes all the rows that add to one matrix, so a grid needs many matrices. A
// quarter of it will do, since such blocks are large.
void split_depth(stablehlo::DotGeneralOp op, Target::Grid grid) {
  constexpr int64_t kMinDepth = 64;
  const MatmulLayout layout(op);
  if (layout.is_large || !layout.accumulates()) return;
  const int64_t parts =
      largest_divisor(layout.k, std::min(grid.blocks / 4 / layout.batch, layout.k / kMinDepth), 2);
  if (parts == 0) return;
  ir::Builder b(op);
  const ir::DimsRef batch = shape_of(op).drop_back(2);
  const auto cut = [&](Value x) {
    return b.reshape(x, ir::join(batch, {parts, layout.k / parts, shape_of(x).back()}));
  };
  const int64_t rank = batch.size() + 1;
  const Value partials = b.dot_general(cut(op.getLhs()), cut(op.getRhs()), ir::dim_range(0, rank),
                                       ir::dim_range(0, rank), {rank}, {rank});
  ir::copy_precision(op, partials);
  op.getResult().replaceAllUsesWith(b.sum(partials, {rank - 1}));
  op.erase();
}

void split(stablehlo::ReduceOp op, const Target& target) {
  const ReduceLayout layout(op);
  const std::optional<ir::Combiner> combiner = commutative_combiner(op);
  const Value input = op.getInputs()[0];
  if (!combiner || !layout.is_one_block || element_count(input) < kMinElements) return;
  const int64_t blocks =
      target.grid ? blocks_for_grid(layout, *target.grid) : blocks_for_cores(layout);
  if (blocks == 0) return;
  ir::Builder b(op);
  const Value partials =
      b.reduce(b.reshape(input, {layout.leading, blocks, layout.reduced / blocks, layout.trailing}),
               {2}, *combiner);
  const Value total = b.reduce(
      partials, op.getInitValues(), {1},
      [&](mlir::ValueRange x) -> ir::Values { return {b.combine(*combiner, x[0], x[1])}; })[0];
  op.getResult(0).replaceAllUsesWith(b.reshape(total, shape_of(op.getResult(0))));
  op.erase();
}

void split_arg_extreme(stablehlo::ReduceOp op) {
  ir::Builder b(op);
  const Expansion results = expand_arg_extreme(b, op);
  if (!results) return;
  op->replaceAllUsesWith(*results);
  op.erase();
}

}  // namespace

mlir::LogicalResult split_reductions(mlir::ModuleOp module, const Options&, const Target& target) {
  module.walk(split_arg_extreme);
  module.walk([&](stablehlo::ReduceOp op) { split(op, target); });
  if (target.grid) module.walk([&](stablehlo::DotGeneralOp op) { split_depth(op, *target.grid); });
  return mlir::success();
}

}  // namespace weft
