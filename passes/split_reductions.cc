// A large reduction over leading dimensions has too few results to share between threads, and
// cannot join a kernel that works row by row. This splits it into one that reduces blocks, and a
// small one over the blocks. The split depends on the shape alone, so any number of threads gives
// the same bits.

#include "weft/passes/access.h"
#include "weft/passes/passes.h"

namespace weft {
namespace {

using mlir::Value;

constexpr int64_t kMinElements = 1 << 16;
constexpr int64_t kMinBlocks = 4;

// The number of blocks, or zero to leave the reduction whole.
int64_t block_count(const ReduceLayout& layout) {
  // Partial results are written and read once more, so they must stay small beside the input.
  constexpr int64_t kMinBlockLength = 16, kMaxPartials = 1 << 17;
  // In a very long sum, more blocks also keep the rounding error down.
  const int64_t wanted = std::max<int64_t>(16, layout.reduced >> 16);
  const int64_t most = std::min({wanted, layout.reduced / kMinBlockLength,
                                 kMaxPartials / (layout.leading * layout.trailing)});
  for (int64_t blocks = most; blocks >= kMinBlocks; --blocks) {
    if (layout.reduced % blocks == 0) return blocks;
  }
  return 0;
}

void split(stablehlo::ReduceOp op) {
  const ReduceLayout layout(op);
  const std::optional<ir::Combiner> combiner = commutative_combiner(op);
  const Value input = op.getInputs()[0];
  if (!combiner || !layout.is_one_block || layout.leading >= kMinBlocks ||
      element_count(input) < kMinElements) {
    return;
  }
  const int64_t blocks = block_count(layout);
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

}  // namespace

mlir::LogicalResult split_reductions(mlir::ModuleOp module, const Options&) {
  module.walk(split);
  return mlir::success();
}

}  // namespace weft
