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

Value fold_lanes(CodeBuilder& b, ValueRange vectors,
                 llvm::function_ref<Value(Value, Value)> combine) {
  Values level(vectors);
  level.resize(std::bit_ceil(level.size()), level.back());
  for (int64_t half = width_of(level[0]) / 2; half > 0; half /= 2) {
    // Two vectors share each step, until one is left.
    const int64_t lanes = width_of(level[0]) / (level.size() == 1 ? 2 : 1);
    const auto halves = [&](int64_t which) {
      return llvm::map_to_vector(
          llvm::seq(lanes), [&](int64_t i) { return (i / half * 2 + which) * half + i % half; });
    };
    Values next;
    for (size_t i = 0; i < level.size(); i += 2) {
      const Value x = level[i], y = level[std::min(i + 1, level.size() - 1)];
      next.push_back(combine(b.shuffle(x, y, halves(0)), b.shuffle(x, y, halves(1))));
    }
    level = next;
  }
  const Value all = b.concatenate(level);
  return width_of(all) == vectors.size() ? all
                                         : b.shuffle(all, all, ir::dim_range(0, vectors.size()));
}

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
