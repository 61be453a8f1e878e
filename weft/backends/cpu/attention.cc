// The forward pass takes a block of queries through the keys, a run at a time, with an online
// softmax: when a run raises a query's maximum, what has been summed so far is scaled down. The
// backward pass keeps a block's scores and their cotangents for all keys, so it multiplies nothing
// twice. One thread takes all the blocks of a matrix, since they add to the same gradients of the
// keys.
//
// Keys at either end that are masked for a whole block are left out. That is right only if their
// weights come to zero and meet nothing infinite, which is tested afterwards. If it is not so, the
// block starts again with every key.

#include "weft/backends/cpu/attention.h"

#include <cfloat>

#include "weft/backends/cpu/matmul.h"
#include "weft/backends/cpu/query_block.h"
#include "weft/backends/emit/vector_math.h"
#include "weft/passes/analysis/cost.h"
#include "weft/passes/analysis/dataflow.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using llvm::divideCeil;
using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;
using Keys = QueryBlock::Keys;

// A sheet of this many keys is a part of the first-level cache, and whole register tiles.
constexpr int64_t kRun = 60;

// The blocks of queries, and where the sheets lie in scratch memory.
struct Grid {
  explicit Grid(const KernelPlan& plan)
      : op(plan.stages[0].roots[0]), body(op), dtype(ir::dtype_of(body.scores)) {
    const int64_t lanes = plan.processor.lanes(dtype),
                  usual = plan.processor.vector_registers / 8 * lanes;
    // One more vector is better than a narrow last block.
    width = body.queries <= usual + lanes ? body.queries : usual;
    pitch = llvm::alignTo(width, lanes);
    queries = take(shape_of(op->getOperand(0)).back());
    for (const AttentionBody::Product& product : body.products)
      features.push_back(take(shape_of(product.other).back()));
    const auto take_matrix = [&](Value x) {
      return take(divideCeil(element_count(x) / body.batch, pitch));
    };
    keys = take_matrix(op->getOperand(1));
    copies[op->getOperand(2)] = take_matrix(op->getOperand(2));
    for (const AttentionBody::Product& product : body.products) {
      if (product.is_over_keys && !copies.contains(product.other))
        copies[product.other] = take_matrix(product.other);
    }
    if (!body.gradient) {
      scores = take(kRun);
      return;
    }
    cotangents = take(shape_of(op->getOperand(3)).back());
    scores = take(body.keys);
    weight_cotangents = take(body.keys);
    const bool keeps_scores = llvm::any_of(
        body.products, [&](const auto& product) { return body.reads_scores(product.factor); });
    powers = keeps_scores ? take(body.keys) : scores;
    for (const AttentionBody::Product& product : body.products) {
      if (!factors.contains(product.factor)) factors[product.factor] = take(kRun);
    }
  }

  int64_t blocks() const { return divideCeil(body.queries, width); }
  // A register tile may start before the first key, and end after the last.
  int64_t take(int64_t count) { return (rows += count + 2 * kMaxTileRows) - count - kMaxTileRows; }

  Operation* op;
  AttentionBody body;
  DType dtype;
  int64_t width, pitch, rows = 0;
  int64_t queries, keys, cotangents = 0, scores, powers = 0, weight_cotangents = 0;
  llvm::SmallVector<int64_t> features;  // For each product: its sums, or its other operand.
  llvm::MapVector<Value, int64_t> factors, copies;
};

// Whether every element of a matrix is so small that no sum of products overflows. Unless `copy` is
// null, it also copies the matrix there as [rows, features].
Value read_matrix(const KernelContext& k, Value tensor, bool is_transposed, const IndexExpr& matrix,
                  Value copy) {
  CodeBuilder& b = k.b;
  const double limit = ir::dtype_of(tensor) == f64 ? 0x1p480 : 0x1p48;
  const int64_t rows = shape_of(tensor)[is_transposed ? 2 : 1],
                count = shape_of(tensor)[is_transposed ? 1 : 2];
  const int64_t width = std::min(count, k.plan.processor.lanes());
  const Value all = b.splat(b.constant(b.integer_type(1), 1), width);
  return b.all(k.nest.repeat(rows, all, [&](const IndexExpr& row, ValueRange before) {
    return k.nest.each(0, divideCeil(count, width), before, [&](Value i, ValueRange now) -> Values {
      const IndexExpr first =
          k.nest.variable(b.min(b.mul(i, width), count - width), {0, count - width});
      const IndexExpr features = first + k.nest.lanes(width);
      const Value x =
          b.splat(k.elements.element(tensor, is_transposed ? Index{matrix, features, row}
                                                           : Index{matrix, row, features}),
                  width);
      if (copy)
        b.store(x, b.advance(copy, scalar_type_of(x), k.nest.value_of(row * count + first)));
      return {b.bit_and(now[0], b.compare(b.unary(Unary::abs, x), Relation::lt, limit))};
    });
  })[0]);
}

Value scratch_row(const KernelContext& k, const Grid& grid, Arg row) {
  return k.b.advance(k.arguments.scratch, k.elements.ops().register_type(grid.dtype),
                     k.b.mul(k.b.index(row), grid.pitch));
}

// Heads are often a power of two apart in memory, and would evict each other's rows. Gives whether
// all that meets a weight is tame.
Value copy_matrices(const KernelContext& k, const Grid& grid, const IndexExpr& matrix) {
  read_matrix(k, grid.op->getOperand(1), true, matrix, scratch_row(k, grid, grid.keys));
  Value are_tame;
  for (auto [tensor, place] : grid.copies)
    are_tame =
        k.b.both(are_tame, read_matrix(k, tensor, false, matrix, scratch_row(k, grid, place)));
  return are_tame;
}

class BlockEmitter {
 public:
  BlockEmitter(const KernelContext& k, const Grid& grid, const IndexExpr& matrix,
               const IndexExpr& first, int64_t width)
      : k_(k),
        b_(k.b),
        grid_(grid),
        body_(grid.body),
        block_(k, body_, matrix, first, width, grid.pitch) {}

  // In both, `may_skip` says whether the matrix's operands are tame.
  void forward(Value may_skip) {
    const Value values = grid_.op->getOperand(2), sums = sheet(grid_.features[0]);
    const int64_t count = shape_of(values).back();
    // The weights are not yet divided by their sum. This keeps what they add up from overflowing.
    const double scale = 1.0 / std::bit_ceil<uint64_t>(body_.keys);
    block_.pack(grid_.op->getOperand(0), sheet(grid_.queries));
    const auto take_run = [&](Keys run, ValueRange before) -> Values {
      const Value scores = sheet_from(grid_.scores, run.begin);
      const Value maximum = find_logits(run, scores, scores, before[0]);
      const Value total = block_.for_keys(
          run, block_.constant(0), [&](const IndexExpr& key, ValueRange now) -> Values {
            const Value power = b_.mul(exp(b_.sub(block_.load(scores, at(key)), maximum)), scale);
            block_.store(power, scores, at(key));
            return {b_.add(now[0], power)};
          })[0];
      const Value decay = exp(b_.sub(before[0], maximum));
      block_.add_over_keys(run, copy_of(values), scores, sums, count, decay);
      return {maximum, b_.fma(before[1], decay, total)};
    };
    const Values row = over_live_keys(
        2,
        [&](Keys keys) {
          block_.clear(sums, count);
          return block_.for_runs(keys, kRun, {lowest(), block_.constant(0)}, take_run);
        },
        [&](Keys dead, ValueRange found) {
          return b_.bit_and(weighs_nothing(dead, found[0]), may_skip);
        });
    block_.unpack(sums, grid_.op->getResult(0), b_.div(1, row[1]));
  }

  void backward(Value may_skip) {
    block_.pack(grid_.op->getOperand(0), sheet(grid_.queries));
    block_.pack(grid_.op->getOperand(3), sheet(grid_.cotangents));
    const Values row = over_live_keys(
        3, [&](Keys keys) { return find_softmax(keys); },
        [&](Keys dead, ValueRange found) {
          const Value is_proper = b_.all(b_.compare(found[1], Relation::gt, 0));
          return b_.bit_and(b_.bit_and(may_skip, is_proper),
                            b_.bit_and(weighs_nothing(dead, found[0]), adds_nothing(dead)));
        });
    const Value inverse = b_.div(1, row[1]), mean = b_.mul(row[2], inverse);

    for (auto [product, place] : llvm::zip(body_.products, grid_.features)) {
      if (product.is_over_keys) {
        block_.clear(sheet(place), shape_of(product.other).back());
      } else {
        block_.copy_rows(product.other, sheet(place));
      }
    }
    block_.for_runs({row[3], row[4]}, kRun, {}, [&](Keys run, ValueRange) {
      find_factors(run, inverse, mean);
      for (auto [product, place, result] :
           llvm::zip(body_.products, grid_.features, grid_.op->getResults())) {
        const Value factors = sheet_from(grid_.factors.lookup(product.factor), run.begin);
        if (product.is_over_keys) {
          block_.add_over_keys(run, copy_of(product.other), factors, sheet(place),
                               shape_of(result).back(), nullptr);
        } else {
          block_.add_over_queries(run, factors, sheet(place), result);
        }
      }
      return Values();
    });
    for (auto [product, place, result] :
         llvm::zip(body_.products, grid_.features, grid_.op->getResults())) {
      if (product.is_over_keys) block_.unpack(sheet(place), result, nullptr);
    }
  }

 private:
  Value sheet(int64_t place) const { return block_.row(k_.arguments.scratch, place); }
  // Such that this key is at its start.
  Value sheet_from(int64_t place, Value key) const {
    return block_.row(k_.arguments.scratch, b_.sub(place, key));
  }
  Value at(const IndexExpr& key) const { return k_.nest.value_of(key); }
  Value exp(Value x) const { return emit_vector_math(b_, "exp", x); }
  // Finite, so that logits of -infinity less it are not NaN.
  Value lowest() const { return block_.constant(grid_.dtype == f64 ? -DBL_MAX : -FLT_MAX); }
  Value copy_of(Value tensor) const { return sheet(grid_.copies.lookup(tensor)); }

  // Gives the `count` results of `attempt`, and the ends of the keys that it took.
  Values over_live_keys(int count, llvm::function_ref<Values(Keys)> attempt,
                        llvm::function_ref<Value(Keys dead, ValueRange found)> may_leave_out) {
    const Keys all{b_.index(0), b_.index(body_.keys)};
    const Keys live = is_enabled(k_.plan.options, "causal") ? block_.live_keys() : all;
    Values state(count, block_.constant(0));
    state.append({live.begin, live.end});
    if (live.end == all.end) return join_values(attempt(all), {all.begin, all.end});
    state.push_back(b_.constant(b_.integer_type(1), 1));
    return b_.while_loop(
        state, [](ValueRange now) { return now.back(); },
        [&](ValueRange now) {
          const LoopNest::Block inside(k_.nest);
          const Keys keys{now[count], now[count + 1]};
          Values found = attempt(keys);
          const Value holds =
              k_.nest.each(0, 2, now.back(), [&](Value side, ValueRange so_far) -> Values {
                const Value is_first = b_.compare(side, Relation::eq, 0);
                const Keys dead{b_.select(is_first, 0, keys.end),
                                b_.select(is_first, keys.begin, body_.keys)};
                return {
                    b_.bit_and(so_far[0], b_.bit_or(b_.compare(dead.begin, Relation::eq, dead.end),
                                                    may_leave_out(dead, found)))};
              })[0];
          found.append({b_.select(holds, keys.begin, 0), b_.select(holds, keys.end, body_.keys),
                        b_.bit_xor(holds, 1)});
          return found;
        });
  }

  Value for_all_keys(Keys keys, llvm::function_ref<Value(const IndexExpr& key)> holds) const {
    const Value all = b_.compare(block_.constant(0), Relation::eq, 0);
    return b_.all(block_.for_keys(keys, all, [&](const IndexExpr& key, ValueRange now) {
      return Values{b_.bit_and(now[0], holds(key))};
    })[0]);
  }

  Value weighs_nothing(Keys dead, Value maximum) const {
    const double underflow = grid_.dtype == f64 ? -746 : -104;
    return for_all_keys(dead, [&](const IndexExpr& key) {
      const Value logit = block_.evaluate(body_.logits, key, {{body_.scores, block_.constant(0)}});
      return b_.compare(b_.sub(logit, maximum), Relation::lt, underflow);
    });
  }

  Value adds_nothing(Keys dead) const {
    if (grid_.powers != grid_.scores)
      return b_.constant(b_.integer_type(1), 0);  // It would take the scores to tell.
    return for_all_keys(dead, [&](const IndexExpr& key) {
      Value holds;
      for (Value factor : llvm::make_first_range(grid_.factors)) {
        const Value x = block_.evaluate(
            factor, key,
            {{body_.weights, block_.constant(0)}, {body_.gradient, block_.constant(0)}});
        holds = b_.both(holds, b_.compare(x, Relation::eq, 0));
      }
      return holds;
    });
  }

  // Gives the maximum so far. That ignores NaN, which shows in the sum.
  Value find_logits(Keys keys, Value scores, Value logits, Value maximum) const {
    block_.multiply_features(keys, sheet(grid_.keys), sheet(grid_.queries),
                             shape_of(grid_.op->getOperand(0)).back(), scores);
    return block_.for_keys(keys, maximum, [&](const IndexExpr& key, ValueRange now) -> Values {
      const Value logit =
          block_.evaluate(body_.logits, key, {{body_.scores, block_.load(scores, at(key))}});
      block_.store(logit, logits, at(key));
      return {b_.select(b_.compare(logit, Relation::gt, now[0]), logit, now[0])};
    })[0];
  }

  // Leaves the powers and the weights' cotangents. Gives the maximum, the sum of the powers, and
  // the sum of their products with the cotangents.
  Values find_softmax(Keys keys) const {
    const Value powers = sheet(grid_.powers), cotangents = sheet(grid_.weight_cotangents),
                values = grid_.op->getOperand(2);
    const Value maximum = find_logits(keys, sheet(grid_.scores), powers, lowest());
    block_.multiply_features(keys, copy_of(values), sheet(grid_.cotangents),
                             shape_of(values).back(), cotangents);
    const Values zeros(2, block_.constant(0));
    const Values sums =
        block_.for_runs(keys, kRun, zeros, [&](Keys run, ValueRange before) -> Values {
          const Values part =
              block_.for_keys(run, zeros, [&](const IndexExpr& key, ValueRange now) -> Values {
                const Value power = exp(b_.sub(block_.load(powers, at(key)), maximum));
                block_.store(power, powers, at(key));
                return {b_.add(now[0], power),
                        b_.fma(power, block_.load(cotangents, at(key)), now[1])};
              });
          return {b_.add(before[0], part[0]), b_.add(before[1], part[1])};
        });
    return {maximum, sums[0], sums[1]};
  }

  void find_factors(Keys run, Value inverse, Value mean) const {
    block_.for_keys(run, {}, [&](const IndexExpr& key, ValueRange) {
      const auto kept = [&](int64_t place) { return block_.load(sheet(place), at(key)); };
      const Value weight = b_.mul(kept(grid_.powers), inverse);
      const Value gradient = b_.mul(weight, b_.sub(kept(grid_.weight_cotangents), mean));
      for (auto [factor, place] : grid_.factors) {
        const Value x = block_.evaluate(factor, key,
                                        {{body_.scores, kept(grid_.scores)},
                                         {body_.weights, weight},
                                         {body_.gradient, gradient}});
        block_.store(x, sheet_from(place, run.begin), at(key));
      }
      return Values();
    });
  }

  const KernelContext& k_;
  CodeBuilder& b_;
  const Grid& grid_;
  const AttentionBody& body_;
  const QueryBlock block_;
};

// The last block may be narrower, and has code of its own.
void in_block(const KernelContext& k, const Grid& grid, const IndexExpr& matrix,
              const IndexExpr& block, llvm::function_ref<void(BlockEmitter)> body) {
  const int64_t whole = grid.body.queries / grid.width, rest = grid.body.queries % grid.width;
  k.nest.when(k.nest.test_within(block, 0, whole - 1), [&] {
    const IndexExpr first = k.nest.variable(k.nest.value_of(block), {0, whole - 1}) * grid.width;
    body(BlockEmitter(k, grid, matrix, first, grid.width));
  });
  if (rest == 0) return;
  k.nest.when(k.nest.test_within(block, whole, whole),
              [&] { body(BlockEmitter(k, grid, matrix, whole * grid.width, rest)); });
}

}  // namespace

bool suits_attention_kernel(Operation* op) {
  constexpr int64_t kMinQueries = 12;
  return is_attention(op) && shape_of(op->getOperand(0))[1] >= kMinQueries;
}

void plan_attention(KernelPlan& plan) {
  const Grid grid(plan);
  plan.tiles = grid.body.batch * (grid.body.gradient ? 1 : grid.blocks());
  plan.tasks = plan.work >= kParallelWork ? plan.tiles : 1;
  plan.is_causal = is_enabled(plan.options, "causal") && grid.op->hasAttr("diagonal");
  plan.scratch.bytes = grid.rows * grid.pitch * size_of(grid.dtype);
}

void emit_attention(const KernelContext& k, const Stage&) {
  const Grid grid(k.plan);
  const AttentionBody& body = grid.body;
  if (!body.gradient) {
    const Index place = k.nest.space().delinearize(k.tile, ir::Dims{body.batch, grid.blocks()});
    // The copies last for as long as this thread stays with the matrix.
    const Value tame = k.b.allocate_on_stack(1);
    const Value is_first = k.b.compare(k.nest.value_of(k.tile), Relation::eq,
                                       k.plan.tasks > 1 ? Arg(k.arguments.begin) : 0);
    k.nest.when(k.b.bit_or(is_first, k.b.compare(k.nest.value_of(place[1]), Relation::eq, 0)), [&] {
      k.b.store(
          k.b.convert(copy_matrices(k, grid, place[0]), k.b.integer_type(8), Sign::is_unsigned),
          tame);
    });
    const Value may_skip = k.b.compare(k.b.load(tame, k.b.integer_type(8)), Relation::ne, 0);
    return in_block(k, grid, place[0], place[1],
                    [&](BlockEmitter block) { block.forward(may_skip); });
  }
  llvm::SetVector<Value> of_queries;
  of_queries.insert(grid.op->getOperand(3));
  for (auto [product, result] : llvm::zip(body.products, grid.op->getResults())) {
    if (product.is_over_keys) continue;
    of_queries.insert(product.other);
    const int64_t size = element_count(result) / body.batch;
    k.nest.for_each_vector(size, k.plan.processor.lanes(), [&](const IndexExpr& i) {
      k.elements.store(Value(result), k.tile * size + i, k.elements.ops().constant(grid.dtype, 0));
    });
  }
  Value may_skip = copy_matrices(k, grid, k.tile);
  for (Value x : of_queries)
    may_skip = k.b.both(may_skip, read_matrix(k, x, false, k.tile, nullptr));
  k.nest.repeat(grid.blocks(), [&](const IndexExpr& i) {
    in_block(k, grid, k.tile, i, [&](BlockEmitter block) { block.backward(may_skip); });
  });
}

}  // namespace weft
