// A block keeps some rows of one side, queries or keys, and the other side passes in tiles. Scores
// never leave the registers, and every result has one owner, so each run gives the same bits.
//
// The forward pass keeps queries, under an online softmax. The backward pass does too, to find each
// query's statistics and gradient. A second kernel then keeps keys, and finds theirs.
//
// The last tiles of keys are left out if they are masked for a whole block. That is right only if
// their weights come to zero and meet nothing infinite, and otherwise the block goes on to them.

#include "weft/backends/gpu/attention.h"

#include <cfloat>
#include <numbers>

#include "weft/backends/gpu/attention_plan.h"
#include "weft/backends/gpu/instructions.h"
#include "weft/passes/analysis/dataflow.h"

namespace weft::gpu {
namespace {

using mlir::Value;
using mlir::ValueRange;
using Plan = AttentionPlan;

// The largest of an i32 over the block.
Value block_maximum(const BlockContext& k, Value x) {
  CodeBuilder& b = k.b;
  x = k.team.across_warp(x, [&](Value p, Value q) { return b.max(p, q); });
  const auto word = [&](Arg warp) { return b.advance(k.shared_memory, x.getType(), warp); };
  k.nest.when(b.compare(b.bit_and(k.thread.id(), kWarpSize - 1), Relation::eq, 0),
              [&] { b.store(x, word(b.div(k.thread.id(), kWarpSize, Sign::is_unsigned))); });
  k.thread.barrier();
  for (int64_t warp = 0; warp < k.team.size() / kWarpSize; ++warp)
    x = b.max(x, b.load(word(warp), x.getType()));
  k.thread.barrier();
  return x;
}

Value as_word(CodeBuilder& b, Value flag) {
  return b.convert(flag, b.integer_type(32), Sign::is_unsigned);
}

// Notes whether this block's part of a matrix has an element so large that a sum could overflow.
void emit_scan_for_extremes(const BlockContext& k, const Plan& plan) {
  CodeBuilder& b = k.b;
  const Index place = k.nest.space().delinearize(k.block, ir::Dims{plan.body.batch, plan.parts});
  const Team team(k.nest, k.thread, place[1] * k.team.size() + k.team.member(),
                  plan.parts * k.team.size());
  Value is_extreme = b.constant(b.integer_type(1), 0);
  for (const Matrices& x : plan.scanned) {
    const int64_t width = std::gcd<int64_t>(x.columns(), 8), count = x.rows() * x.columns() / width;
    is_extreme = team.fold(count, count, is_extreme, [&](const IndexExpr& i, ValueRange now) {
      const IndexExpr row = k.nest.space().floor_div(i * width, x.columns());
      const Value some = k.elements.element(
          x.tensor, {place[0], row, i * width - row * x.columns() + k.nest.lanes(width)});
      const Value is_tame = b.all(b.compare(b.unary(Unary::abs, some), Relation::lt, 0x1p48));
      return Values{b.bit_or(now[0], b.bit_xor(is_tame, 1))};
    })[0];
  }
  const Value flag = block_maximum(k, as_word(b, is_extreme));
  k.nest.when(k.nest.test_within(k.team.member(), 0, 0), [&] {
    b.store(flag,
            b.advance(k.workspace, flag.getType(), k.nest.value_of(k.block + plan.first_flag())));
  });
}

class BlockEmitter {
 public:
  BlockEmitter(const BlockContext& k, const Plan& plan, const Plan::Side& side)
      : k_(k), b_(k.b), plan_(plan), body_(plan.body), side_(side), tiles_(k, plan.format) {
    const int64_t blocks = plan.blocks_per_matrix(side);
    const Index place = k.nest.space().delinearize(k.block, ir::Dims{body_.batch, blocks});
    matrix_ = place[0];
    // Under a causal mask, the longest blocks then start first.
    top_ = (side.keeps_keys ? place[1] : IndexExpr(blocks - 1) - place[1]) * plan.kept_rows;
    for (const int half : {0, 1})
      rows_[half] =
          tiles_.kept_below(top_ + tiles_.row_of(2 * half), side.kept[0].rows(), &is_real_[half]);
    for (auto [i, x] : llvm::enumerate(side.kept)) tiles_.fetch(kept(i), x, matrix_, top_, 0);
  }

  // The carries are two rows' maxima, this thread's share of their totals, and the sums.
  void forward() const {
    const Plan::Product& product = side_.products[0];
    // The weights are not yet divided by their total. This keeps the sums from overflowing.
    const double shift = plan_.format.dtype == f16 ? 0 : -std::ceil(std::log2(body_.keys));
    const Values last = over_live_tiles(
        join_values(empty_softmax(), tiles_.zeros(shape_of(product.result).back(), f32)),
        [&](Value tile, Value buffer, ValueRange before) {
          Values now(before);
          const auto [powers, decays] = advance_softmax(Scores(*this, tile, buffer), shift, now);
          Values sums(now.begin() + 4, now.end());
          for (auto [i, sum] : llvm::enumerate(sums)) sum = b_.mul(sum, decays[i / 2 % 2]);
          now.truncate(4);
          return join_values(now, tiles_.multiply(powers, product.may_round,
                                                  passing(product.other, buffer), sums));
        });
    const Values inverses = {b_.div(1, row_sum(last[2])), b_.div(1, row_sum(last[3]))};
    Values sums(last.begin() + 4, last.end() - 1);
    for (auto [i, sum] : llvm::enumerate(sums)) sum = b_.mul(sum, inverses[i / 2 % 2]);
    store(product.result, sums);
  }

  void backward_for_queries() const {
    // After the softmax come the sums of its powers times their cotangents.
    const Values last = over_live_tiles(
        join_values(empty_softmax(), {constant(0), constant(0)}),
        [&](Value tile, Value buffer, ValueRange before) {
          Values now(before);
          const auto [powers, decays] = advance_softmax(Scores(*this, tile, buffer), 0, now);
          for (const int half : {0, 1}) now[4 + half] = b_.mul(now[4 + half], decays[half]);
          for (auto [i, cotangent] : llvm::enumerate(multiply_rows(1, buffer)))
            now[4 + i / 2 % 2] = b_.fma(powers[i], cotangent, now[4 + i / 2 % 2]);
          return now;
        });
    const Value end = last.back();
    Values statistics[2];
    for (const int half : {0, 1}) {
      const Value inverse = b_.div(1, row_sum(last[2 + half]));
      statistics[half] = {last[half], inverse, b_.mul(row_sum(last[4 + half]), inverse),
                          b_.convert(end, b_.float_type(32))};
      const Value leads = k_.nest.test_within(tiles_.column_of(0), 0, 0);
      k_.nest.when(b_.both(is_real_[half], leads), [&] {
        b_.store(b_.concatenate(statistics[half]), statistics_of(rows_[half]), kBufferAlignment);
      });
    }
    find_gradients(end, nullptr, [&](const Scores&, int64_t i) { return statistics[i / 2 % 2]; });
  }

  void backward_for_keys() const {
    const int64_t count = plan_.tile_count(side_);
    // A tile of queries lies within one block of the kernel before, which ended at one tile of
    // keys.
    const auto is_dead = [&](ValueRange now) {
      const LoopNest::Block inside(k_.nest);
      const IndexExpr tile = k_.nest.variable(b_.min(now[0], count - 1), {0, count - 1});
      const Value end = load_statistics(tile * plan_.passing_rows)[3];
      const Value own = k_.nest.value_of(k_.nest.space().floor_div(top_, plan_.passing_rows));
      return b_.bit_and(b_.compare(now[0], Relation::lt, count),
                        b_.compare(end, Relation::le, b_.convert(own, end.getType())));
    };
    const auto skip = [&](Value tile) {
      if (!plan_.skips) return tile;
      return b_.while_loop(tile, is_dead,
                           [&](ValueRange now) { return Values{b_.add(now[0], 1)}; })[0];
    };
    find_gradients(tiles_.number(count), skip, [&](const Scores& scores, int64_t i) {
      return load_statistics(scores.columns[i]);
    });
  }

 private:
  // This thread's part of a tile. Without a buffer, all its scores are zero.
  struct Scores {
    Scores(const BlockEmitter& e, Value tile, Value buffer)
        : values(buffer ? e.multiply_rows(0, buffer) : e.tiles_.zeros(e.plan_.passing_rows, f32)),
          are_real(values.size()) {
      const IndexExpr left = e.first_row_of(tile);
      for (size_t i = 0; i < values.size(); ++i) {
        const bool is_below = i % 4 >= 2;
        if (is_below) are_real[i] = are_real[i - 2];
        columns.push_back(is_below ? columns[i - 2]
                                   : e.tiles_.kept_below(left + e.tiles_.column_of(i),
                                                         e.side_.passing[0].rows(), &are_real[i]));
      }
    }

    Values values, are_real;  // The last tile may pass the end.
    Index columns;
  };

  Value constant(double x) const { return b_.constant(b_.float_type(32), x); }

  // The maximum is finite, so that logits of -infinity less it are not NaN.
  Values empty_softmax() const {
    return {constant(-FLT_MAX), constant(-FLT_MAX), constant(0), constant(0)};
  }

  Value exp(Value x, double shift = 0) const {
    return fast_exp2(b_, b_.fma(x, std::numbers::log2e, shift));
  }

  // Four neighbouring lanes share a row.
  Value across_row(Value x, llvm::function_ref<Value(Value, Value)> combine) const {
    return Team(k_.nest, k_.thread, 0, 4).across_warp(x, combine);
  }
  Value row_sum(Value x) const {
    return across_row(x, [&](Value p, Value q) { return b_.add(p, q); });
  }

  IndexExpr first_row_of(Value tile) const {
    return k_.nest.variable(tile, {0, plan_.tile_count(side_) - 1}) * plan_.passing_rows;
  }

  SharedTile kept(size_t i) const {
    return tiles_.tile_at(plan_.kept_offset(side_, i), plan_.kept_rows, side_.kept[i].columns());
  }

  SharedTile passing(size_t i, Value buffer) const {
    const Value offset = b_.select(b_.compare(buffer, Relation::eq, 0),
                                   tiles_.number(plan_.passing_offset(side_, i, 0)),
                                   plan_.passing_offset(side_, i, 1));
    return tiles_.tile_at(offset, plan_.passing_rows, side_.passing[i].columns());
  }

  // The scores, or with 1 the cotangents of the weights.
  Values multiply_rows(size_t pair, Value buffer) const {
    return tiles_.multiply(kept(pair), passing(side_.partners[pair], buffer),
                           tiles_.zeros(plan_.passing_rows, f32));
  }

  Value statistics_of(const IndexExpr& query) const {
    return b_.advance(k_.workspace, b_.float_type(32),
                      k_.nest.value_of((matrix_ * body_.queries + query) * Plan::kStatistics));
  }

  Values load_statistics(const IndexExpr& query) const {
    const Value all =
        b_.load(statistics_of(query), b_.float_type(32), Plan::kStatistics, {}, kBufferAlignment);
    return llvm::map_to_vector(llvm::seq(Plan::kStatistics),
                               [&](int64_t i) { return b_.shuffle(all, all, i); });
  }

  // A value of the body at score i, given some of those that it is computed from.
  Value evaluate(Value value, const Scores& scores, int64_t i, Value weight = nullptr,
                 Value gradient = nullptr) const {
    Index index = {matrix_, rows_[i / 2 % 2], scores.columns[i]};
    if (side_.keeps_keys) std::swap(index[1], index[2]);
    const IndexExpr position = k_.nest.space().linearize(index, shape_of(body_.scores));
    k_.elements.remember(body_.scores, position, scores.values[i]);
    if (weight) {
      k_.elements.remember(body_.weights, position, weight);
      k_.elements.remember(body_.gradient, position, gradient);
    }
    return k_.elements.element(value, index);
  }

  Value or_beyond_end(const Scores& scores, int64_t i, Value x, double otherwise) const {
    return scores.are_real[i] ? b_.select(scores.are_real[i], x, otherwise) : x;
  }

  Value logit(const Scores& scores, int64_t i) const {
    return or_beyond_end(scores, i, evaluate(body_.logits, scores, i), -INFINITY);
  }

  // Takes a tile into the maxima and totals at the start of `state`. Gives its powers, and what
  // each row's earlier sums must be multiplied by.
  std::pair<Values, Values> advance_softmax(const Scores& scores, double shift,
                                            Values& state) const {
    const auto larger = [&](Value p, Value q) { return b_.max(p, q); };
    Values powers, decays, maxima = {state[0], state[1]};
    for (size_t i = 0; i < scores.values.size(); ++i)
      maxima[i / 2 % 2] = larger(maxima[i / 2 % 2], powers.emplace_back(logit(scores, i)));
    for (const int half : {0, 1}) {
      const Value maximum = across_row(maxima[half], larger);
      decays.push_back(exp(b_.sub(std::exchange(state[half], maximum), maximum)));
      state[2 + half] = b_.mul(state[2 + half], decays[half]);
    }
    for (auto [i, power] : llvm::enumerate(powers)) {
      power = exp(b_.sub(power, state[i / 2 % 2]), shift);
      state[2 + i / 2 % 2] = b_.add(state[2 + i / 2 % 2], power);
    }
    return {powers, decays};
  }

  Values for_tiles(Value begin, Value end, ValueRange inits, TileEmitter::Body body,
                   llvm::function_ref<Value(Value)> skip = nullptr) const {
    const auto fetch = [&](Value tile, Value buffer) {
      for (auto [i, x] : llvm::enumerate(side_.passing))
        tiles_.fetch(passing(i, buffer), x, matrix_, first_row_of(tile), 0);
    };
    return tiles_.for_tiles(begin, end, inits, fetch, body, skip);
  }

  // Whether score i would add to some result, though its weight were zero.
  Value may_count(const Scores& scores, int64_t i) const {
    Value passes;
    for (const AttentionBody::Gate& gate : body_.gates())
      passes = b_.both(passes, b_.bit_xor(evaluate(gate.predicate, scores, i), !gate.passes_if));
    if (!body_.gradient) return b_.both(passes, scores.are_real[i]);
    for (const AttentionBody::Product& product : body_.products) {
      const Value factor = evaluate(product.factor, scores, i, constant(0), constant(0));
      passes = b_.bit_or(passes, b_.compare(factor, Relation::ne, 0));
    }
    return b_.both(passes, scores.are_real[i]);
  }

  // Where this thread's last run of masked tiles begins, and its two rows' largest logits there.
  Values find_masked_end() const {
    const Values found = b_.while_loop(
        {tiles_.number(plan_.tile_count(side_)), constant(-INFINITY), constant(-INFINITY),
         b_.constant(b_.integer_type(1), 1)},
        [&](ValueRange now) { return b_.bit_and(now[3], b_.compare(now[0], Relation::gt, 0)); },
        [&](ValueRange before) {
          const LoopNest::Block inside(k_.nest);
          Values now(before);
          now[0] = b_.sub(now[0], 1);
          const Scores scores(*this, now[0], nullptr);
          for (size_t i = 0; i < scores.values.size(); ++i) {
            now[1 + i / 2 % 2] = b_.max(now[1 + i / 2 % 2], logit(scores, i));
            now[3] = b_.bit_and(now[3], b_.bit_xor(may_count(scores, i), 1));
          }
          for (const int i : {0, 1, 2}) now[i] = b_.select(now[3], now[i], before[i]);
          return now;
        });
    return {found[0], found[1], found[2]};
  }

  // The carries begin with the two maxima. Gives them, and then the tile at which it ended.
  Values over_live_tiles(const Values& inits, TileEmitter::Body body) const {
    const Value zero = tiles_.number(0), count = tiles_.number(plan_.tile_count(side_));
    if (!plan_.skips) return join_values(for_tiles(zero, count, inits, body), count);
    const Values masked = find_masked_end();
    const IndexExpr flag = matrix_ * plan_.parts + plan_.first_flag() +
                           k_.nest.space().mod(k_.team.member(), plan_.parts);
    const Value has_extremes =
        b_.load(b_.advance(k_.workspace, zero.getType(), k_.nest.value_of(flag)), zero.getType());
    const auto take_range = [&](Value, ValueRange now) {
      const Value end = now.back();
      const Values found = for_tiles(now[inits.size()], end, now.drop_back(2), body);
      Value goes_on = has_extremes;
      for (const int half : {0, 1}) {
        constexpr double kUnderflow = -104;
        const Value is_done =
            b_.bit_and(b_.compare(b_.sub(masked[1 + half], found[half]), Relation::lt, kUnderflow),
                       b_.compare(b_.unary(Unary::abs, found[half]), Relation::lt, FLT_MAX));
        goes_on = b_.bit_or(goes_on, as_word(b_, b_.both(is_real_[half], b_.bit_xor(is_done, 1))));
      }
      const Value is_done = b_.compare(block_maximum(k_, goes_on), Relation::eq, 0);
      return join_values(found, {end, b_.select(is_done, end, count)});
    };
    Values last =
        k_.nest.each(0, 2, join_values(inits, {zero, block_maximum(k_, masked[0])}), take_range);
    last.pop_back();
    return last;
  }

  // `statistics` gives the maximum, the inverse total and the mean cotangent of score i's query.
  void find_gradients(Value end, llvm::function_ref<Value(Value)> skip,
                      llvm::function_ref<Values(const Scores&, int64_t i)> statistics) const {
    if (side_.products.empty()) return;
    Values zeros;
    for (const Plan::Product& product : side_.products)
      zeros.append(tiles_.zeros(shape_of(product.result).back(), f32));
    const auto take_sums = [&](const Plan::Product& product, ValueRange& all) {
      const int64_t count = plan_.format.padded(shape_of(product.result).back()) / 2;
      return std::exchange(all, all.drop_front(count)).take_front(count);
    };
    const auto take_tile = [&](Value tile, Value buffer, ValueRange before) {
      const Scores scores(*this, tile, buffer);
      llvm::SmallVector<Values> factors(side_.products.size());
      for (auto [i, cotangent] : llvm::enumerate(multiply_rows(1, buffer))) {
        const Values row = statistics(scores, i);
        const Value weight = b_.mul(exp(b_.sub(evaluate(body_.logits, scores, i), row[0])), row[1]);
        const Value gradient = b_.mul(weight, b_.sub(cotangent, row[2]));
        for (auto [product, list] : llvm::zip(side_.products, factors))
          list.push_back(
              or_beyond_end(scores, i, evaluate(product.factor, scores, i, weight, gradient), 0));
      }
      Values now;
      for (auto [product, list] : llvm::zip(side_.products, factors)) {
        now.append(tiles_.multiply(list, product.may_round, passing(product.other, buffer),
                                   take_sums(product, before)));
      }
      return now;
    };
    const Values last = for_tiles(tiles_.number(0), end, zeros, take_tile, skip);
    ValueRange rest = last;
    for (const Plan::Product& product : side_.products)
      store(product.result, take_sums(product, rest));
  }

  void store(Value result, ValueRange sums) const {
    const int64_t rows = shape_of(result)[1], columns = shape_of(result)[2];
    for (const int half : {0, 1}) {
      k_.nest.when(is_real_[half], [&] {
        for (auto [i, sum] : llvm::enumerate(sums)) {
          if (i / 2 % 2 != half) continue;
          const IndexExpr column = tiles_.column_of(i);
          k_.nest.when(k_.nest.test_within(column, 0, columns - 1), [&] {
            k_.produce(result, (matrix_ * rows + rows_[half]) * columns + column, sum);
          });
        }
      });
    }
  }

  const BlockContext& k_;
  CodeBuilder& b_;
  const Plan& plan_;
  const AttentionBody& body_;
  const Plan::Side& side_;
  const TileEmitter tiles_;
  IndexExpr matrix_, top_, rows_[2];
  Value is_real_[2];  // Of the rows. Null stands for true.
};

}  // namespace

TiledPlan plan_attention(mlir::Operation* op, const Options& options) {
  const auto plan = std::make_shared<const Plan>(op, options);
  TiledPlan tiled{.workspace_bytes = plan->workspace_bytes()};
  const auto add = [&](TiledKernel kernel, std::function<void(const BlockContext&)> emit) {
    kernel.emit = std::move(emit);
    tiled.kernels.push_back(std::move(kernel));
  };
  if (plan->skips)
    add(plan->scan_kernel(), [=](const BlockContext& k) { emit_scan_for_extremes(k, *plan); });
  add(plan->kernel(plan->of_queries), [=](const BlockContext& k) {
    const BlockEmitter block(k, *plan, plan->of_queries);
    if (plan->body.gradient) return block.backward_for_queries();
    block.forward();
  });
  if (!plan->of_keys.products.empty()) {
    add(plan->kernel(plan->of_keys),
        [=](const BlockContext& k) { BlockEmitter(k, *plan, plan->of_keys).backward_for_keys(); });
  }
  return tiled;
}

}  // namespace weft::gpu
