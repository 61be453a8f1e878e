// argmax, argmin and top_k as plain maxima and minima, which kernels take a vector at a time.

#include <cmath>

#include "weft/ir/expr.h"
#include "weft/passes/expand/expand.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Builder;
using ir::Combiner;
using ir::Expr;
using ir::shape_of;
using ir::Values;
using mlir::Value;

// Up to here, a round for each result is faster than a sort of the row. A vector sort selects in
// one pass, but takes a while to start on each row.
int64_t most_rounds(int64_t length, const Target& target) {
  constexpr int64_t kMaxRounds = 128, kPassInRounds = 3, kStartInElements = 4096;
  return std::min(length / 2, target.has_vector_sort
                                  ? kPassInRounds + kStartInElements / std::max<int64_t>(length, 1)
                                  : kMaxRounds);
}

using Pair = std::array<double, 2>;  // A value and its index.

bool holds(ComparisonDirection direction, double x, double y) {
  using enum ComparisonDirection;
  if (direction == NE) return x != y;
  if (x == y) return llvm::is_contained({EQ, LE, GE}, direction);
  return x < y ? direction == LT || direction == LE : x > y && (direction == GT || direction == GE);
}

// Runs a reducer of pairs, provided that it looks at nothing but the order of its two values and of
// its two indices. A few examples then tell all that it does.
std::optional<Pair> choose(mlir::Region& body, Pair kept, Pair next) {
  llvm::DenseMap<Value, double> known;
  for (mlir::BlockArgument argument : body.getArguments()) {
    const unsigned i = argument.getArgNumber();
    known[argument] = (i < 2 ? kept : next)[i % 2];
  }
  const auto is_known = [&](Value x) { return known.contains(x); };
  const auto is_either = [&](Value x, int i) {
    return x == body.getArgument(i) || x == body.getArgument(i + 2);
  };
  for (mlir::Operation& op : body.front().without_terminator()) {
    if (!llvm::all_of(op.getOperands(), is_known)) return std::nullopt;
    const auto x = llvm::map_to_vector(op.getOperands(), [&](Value v) { return known[v]; });
    if (auto compare = llvm::dyn_cast<CompareOp>(op)) {
      const int side = is_either(compare.getLhs(), 1);
      if (!is_either(compare.getLhs(), side) || !is_either(compare.getRhs(), side) ||
          compare.is_total_order()) {
        return std::nullopt;
      }
      known[compare] = holds(compare.getComparisonDirection(), x[0], x[1]);
    } else if (llvm::isa<SelectOp>(op)) {
      known[op.getResult(0)] = x[0] != 0 ? x[1] : x[2];
    } else if (llvm::isa<AndOp, OrOp, NotOp>(op) && ir::dtype_of(op.getResult(0)) == boolean) {
      known[op.getResult(0)] = llvm::isa<NotOp>(op)   ? 1 - x[0]
                               : llvm::isa<AndOp>(op) ? std::min(x[0], x[1])
                                                      : std::max(x[0], x[1]);
    } else {
      return std::nullopt;
    }
  }
  const auto chosen = ir::returned_by(body);
  if (!llvm::all_of(chosen, is_known)) return std::nullopt;
  return Pair{known[chosen[0]], known[chosen[1]]};
}

// Whether the reducer keeps the first NaN, or else the first of the largest or smallest values.
bool keeps_first_extreme(ReduceOp op, Combiner combiner) {
  llvm::SmallVector<double> values = {0, 1};
  if (is_float(ir::dtype_of(op.getResult(0)))) values.push_back(NAN);
  for (double kept : values) {
    for (double next : values) {
      const bool is_beyond = combiner == Combiner::kMax ? next > kept : next < kept;
      const bool wins = is_beyond || (std::isnan(next) && !std::isnan(kept));
      const double value = wins ? next : kept;
      // The first element has the index of the initial value.
      for (double index : {10, 11}) {
        const std::optional<Pair> got = choose(op.getBody(), {kept, 10}, {next, index});
        if (!got || (*got)[1] != (wins ? index : 10)) return false;
        if (std::isnan(value) ? !std::isnan((*got)[0]) : (*got)[0] != value) return false;
      }
    }
  }
  return true;
}

// Repeats each result of a reduction along the dimension that `like` lost in it.
Expr spread(Value reduced, Expr like, int64_t dim) {
  const ir::DimsRef shape = shape_of(like);
  return like.with(
      like.builder().broadcast_in_dim(reduced, shape, ir::other_dims(shape.size(), dim)));
}

// `hits` must hold somewhere on each row.
Value first_index(Expr hits, Expr indices, int64_t dim) {
  return hits.builder().reduce(select(hits, indices, shape_of(indices)[dim] - 1), dim,
                               Combiner::kMin);
}

// Turns the bits of floats into integers of the same total order, and back.
Expr flip_negatives(Expr bits) {
  return select(bits < 0, bits ^ ir::identity_of(Combiner::kMin, bits.dtype()), bits);
}

// With its index below each element's key, one maximum does it all. Those are twice as wide, which
// pays only where most of the work would be across the lanes.
Value first_extreme_in_one_pass(Expr x, Expr indices, int64_t dim, Combiner combiner) {
  Builder& b = x.builder();
  const Expr order = flip_negatives(select(eq(x, 0), 0, x).bitcast(i32));
  const Expr key = select(ne(x, x), INT32_MAX, combiner == Combiner::kMin ? ~order : order);
  const Expr best(b, b.reduce((key.to(i64) << 32) - indices.to(i64), dim, Combiner::kMax));
  return (-best & INT32_MAX).to(indices.dtype());
}

// Each round finds what follows the last one's key and index.
Values select_largest(Builder& b, Expr keys, int64_t k) {
  const int64_t last = ir::rank_of(keys) - 1;
  const ir::DimsRef rows = shape_of(keys).drop_back();
  const Values before_all = {
      b.full(keys.dtype(), rows, ir::identity_of(Combiner::kMin, keys.dtype())),
      b.full(i32, rows, -1)};
  const Values rounds = b.scan(before_all, {}, k, [&](mlir::ValueRange found) {
    const Expr indices(b, b.iota(i32, shape_of(keys), last));
    const Expr bound = spread(found[0], keys, last);
    const Expr is_left =
        (keys < bound) | (eq(keys, bound) & (indices > spread(found[1], keys, last)));
    const Value key = b.reduce(select(is_left, keys, ir::identity_of(Combiner::kMax, keys.dtype())),
                               last, Combiner::kMax);
    const Expr after(
        b, b.select(eq(keys.with(key), keys.with(found[0])), found[1], b.scalar(i32, -1)));
    const Value index = first_index(
        eq(keys, spread(key, keys, last)) & (indices > spread(after, keys, last)), indices, last);
    return Values{key, index, key, index};
  });
  return {b.move_dim(rounds[2], 0, last), b.move_dim(rounds[3], 0, last)};
}

}  // namespace

Expansion expand_arg_extreme(Builder& b, ReduceOp op) {
  // A maximum may be another zero, or another NaN, than the one at the index.
  if (op.getNumResults() != 2 || !op.getResult(0).use_empty() || op.getDimensions().size() != 1)
    return std::nullopt;
  const int64_t dim = op.getDimensions()[0];
  const Expr x(b, op.getInputs()[0]), indices(b, op.getInputs()[1]);
  auto iota = indices.value().getDefiningOp<IotaOp>();
  if (!iota || iota.getIotaDimension() != dim || ir::splat_value(op.getInitValues()[1]) != 0 ||
      (indices.dtype() != i32 && indices.dtype() != i64) || shape_of(x)[dim] == 0 ||
      shape_of(x)[dim] > INT32_MAX || is_complex(x.dtype())) {
    return std::nullopt;
  }
  for (Combiner combiner : {Combiner::kMax, Combiner::kMin}) {
    if (ir::splat_value(op.getInitValues()[0]) != ir::identity_of(combiner, x.dtype()) ||
        !keeps_first_extreme(op, combiner)) {
      continue;
    }
    const Value extreme = b.reduce(x, dim, combiner);
    constexpr int64_t kShort = 16;
    if (shape_of(x)[dim] <= kShort && x.dtype() == f32)
      return Values{extreme, first_extreme_in_one_pass(x, indices, dim, combiner)};
    return Values{extreme, first_index(eq(x, spread(extreme, x, dim)) | ne(x, x), indices, dim)};
  }
  return std::nullopt;
}

Expansion expand_top_k(Builder& b, chlo::TopKOp op, const Target& target) {
  const Expr x(b, op.getOperand());
  const int64_t last = ir::rank_of(x) - 1, k = op.getK();
  if (k > 0 && k <= most_rounds(shape_of(x)[last], target) && x.dtype() != boolean &&
      !is_tiny(x.dtype())) {
    if (!is_float(x.dtype())) return select_largest(b, x, k);
    const Values best = select_largest(b, flip_negatives(x.bitcast(ir::signed_of(x.dtype()))), k);
    return Values{flip_negatives(x.with(best[0])).bitcast(x.dtype()), best[1]};
  }
  Values sorted = b.sort({x, b.iota(i32, shape_of(x), last)}, last, [&](mlir::ValueRange pairs) {
    return Values{b.compare(Builder::Direction::GT, pairs[0], pairs[1], /*total_order=*/true)};
  });
  for (Value& value : sorted) value = b.slice_in_dim(value, last, 0, k);
  return sorted;
}

}  // namespace weft
