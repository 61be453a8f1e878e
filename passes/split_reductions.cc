// A large reduction over leading dimensions has too few results to share between threads, and
// cannot join a kernel that works row by row. This splits it into one that reduces blocks, and a
// small one over the blocks. The split depends on the shape alone, so any number of threads gives
// the same bits. An argmax is split too, into a maximum and a search for it.

#include "weft/passes/access.h"
#include "weft/passes/expand.h"
#include "weft/passes/passes.h"
#include "weft/passes/processor.h"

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

int64_t blocks_for_cpu(const ReduceLayout& layout) {
  const int64_t blocks = blocks_for_threads(layout);
  if (!layout.rounds || layout.trailing < kMinAccumulatedColumns ||
      layout.reduced / std::max<int64_t>(blocks, 1) <= kMaxAccumulatedLines) {
    return blocks;
  }
  // Only short blocks accumulate, which reads the columns of a sum in the order of memory.
  const int64_t length = largest_divisor(layout.reduced, kMaxAccumulatedLines, kMinBlockLength);
  return length == 0 ? blocks : layout.reduced / length;
}

// A block of threads shares a line, and a single thread sums a column.
int64_t blocks_for_gpu(const ReduceLayout& layout) {
  constexpr int64_t kLines = 1024, kMinLineLength = 4096, kColumns = 1 << 18;
  if (layout.trailing == 1)
    return largest_divisor(layout.reduced,
                           std::min(kLines / layout.leading, layout.reduced / kMinLineLength));
  return largest_divisor(layout.reduced,
                         std::min({kLines / 2, kColumns / (layout.leading * layout.trailing),
                                   layout.reduced / kMinBlockLength}));
}

// One block takes all the rows that add to one matrix, so a GPU needs many matrices.
void split_depth(stablehlo::DotGeneralOp op) {
  constexpr int64_t kMatrices = 256, kMinDepth = 64;
  const MatmulLayout layout(op);
  if (layout.is_large || !layout.accumulates()) return;
  const int64_t parts =
      largest_divisor(layout.k, std::min(kMatrices / layout.batch, layout.k / kMinDepth), 2);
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

void split(stablehlo::ReduceOp op, bool is_gpu) {
  const ReduceLayout layout(op);
  const std::optional<ir::Combiner> combiner = commutative_combiner(op);
  const Value input = op.getInputs()[0];
  if (!combiner || !layout.is_one_block || element_count(input) < kMinElements) return;
  const int64_t blocks = is_gpu ? blocks_for_gpu(layout) : blocks_for_cpu(layout);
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

mlir::LogicalResult split_reductions(mlir::ModuleOp module, const Options& options) {
  const bool is_gpu = Processor::of(options).is_gpu;
  module.walk(split_arg_extreme);
  module.walk([&](stablehlo::ReduceOp op) { split(op, is_gpu); });
  if (is_gpu) module.walk(split_depth);
  return mlir::success();
}

}  // namespace weft
