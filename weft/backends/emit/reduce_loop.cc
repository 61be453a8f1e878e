#include "weft/backends/emit/reduce_loop.h"

namespace weft {
namespace {

using mlir::Value;
using mlir::ValueRange;

// Enough terms to hide the cost of leaving a loop, and few enough to lose no more than two bits.
constexpr int64_t kBlockTerms = 32;
// Of the levels above, which take no time to speak of.
constexpr int64_t kBranches = 16;

}  // namespace

ReduceLoop::ReduceLoop(LoopNest& nest, stablehlo::ReduceOp op, int64_t terms)
    : nest_(nest),
      is_float_sum_(op && is_float_sum(op)),
      most_in_sequence_(std::max<int64_t>(kBlockTerms / terms, 1)),
      // More terms than a block holds have a tree of their own, and arrive as one.
      block_(terms > kBlockTerms ? kBranches : kBlockTerms / terms) {}

Values ReduceLoop::repeat(int64_t count, ValueRange partials, LoopNest::Body body,
                          int64_t unroll) const {
  if (!is_long(count)) return nest_.repeat(count, partials, body, unroll);
  return loop(nest_.builder().index(count), count, partials, body);
}

Values ReduceLoop::loop(Value count, int64_t most, ValueRange partials, LoopNest::Body body) const {
  if (!is_long(most)) return nest_.loop(0, count, {0, most - 1}, partials, body);
  CodeBuilder& b = nest_.builder();
  const Values zeros = llvm::map_to_vector(partials, [&](Value x) { return b.like(x, -0.0); });
  const auto add = [&](ValueRange xs, ValueRange ys) {
    Values sums;
    for (auto [x, y] : llvm::zip(xs, ys)) sums.push_back(b.add(x, y));
    return sums;
  };
  // Sums the turns from `begin`, of which there are at most `span`. The body is emitted only once.
  const auto sum = [&](const auto& self, Value begin, int64_t span) -> Values {
    const Value length = b.min(b.sub(count, begin), span);
    if (span <= block_) return nest_.loop(begin, b.add(begin, length), {0, most - 1}, zeros, body);
    int64_t part = block_;
    while (part * kBranches < span) part *= kBranches;
    const Value parts = b.add(b.div(b.sub(length, 1), part), 1);
    return nest_.loop(0, parts, {0, kBranches - 1}, zeros, [&](const IndexExpr& i, ValueRange now) {
      const Value offset = b.mul(b.convert(nest_.value_of(i), count.getType()), part);
      return add(now, self(self, b.add(begin, offset), part));
    });
  };
  return add(partials, sum(sum, b.like(count, 0), most));
}

}  // namespace weft
