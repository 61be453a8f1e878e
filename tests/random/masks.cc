// The generator's masks, and what is built on them: triangular products and attention. The compiler
// skips work past a causal diagonal, which must not change a result whatever lies there.

#include <bit>
#include <cmath>
#include <limits>

#include "tests/random/generator.h"
#include "weft/ir/weft/transform_ops.h"

namespace weft::random_programs {

using namespace ir;
using namespace stablehlo;
using ir::dtype_of;

Value Generator::causal_mask(DimsRef shape) {
  const DimsRef matrix = shape.take_back(2);
  const DType dtype = one_of({i32, i32, i32, i64, u32, i16});
  const auto position = [&](int64_t dim) {
    return Expr(b_, one_in(2) ? b_.iota(dtype, matrix, dim)
                              : b_.broadcast_in_dim(b_.iota(dtype, matrix[dim], 0), matrix, dim));
  };
  const Expr row = position(0), column = position(1);
  const Value mask = [&]() -> Value {
    switch (below(10)) {
      case 0:
        return column <= row;
      case 1:
        return row > column;
      case 2:
        return row <= column;
      case 3:
        return row + between(1, 9) >= column;
      case 4: {
        const Expr is_past = row >= column;
        return is_past & (row < column + between(1, 20));
      }
      default:
        return row >= column;
    }
  }();
  return b_.broadcast(mask, shape);
}

// Hides the start or the end of each matrix's columns, or of its rows.
Value Generator::padding_mask(DimsRef shape) {
  const int64_t dim = shape.size() - (one_in(4) ? 2 : 1);
  const Dims batch = dim_range(0, shape.size() - 2), kept = join(batch, dim);
  const Dims tokens = ir::pick(shape, kept);
  if (one_in(3)) return b_.broadcast_in_dim(fresh(boolean, tokens), shape, kept);
  const Value edges = pick_indices(shape.drop_back(2), one_in(2) ? 5 : shape[dim], i32);
  const Expr edge(b_, b_.broadcast_in_dim(edges, tokens, batch));
  const Expr position(b_, b_.iota(i32, tokens, batch.size()));
  return b_.broadcast_in_dim(one_in(3) ? position < edge : position >= edge, shape, kept);
}

Value Generator::random_mask(DimsRef shape) {
  if (one_in(8)) return padding_mask(shape);
  const Expr causal(b_, causal_mask(shape));
  if (one_in(2)) return causal;
  const Expr padding(b_, padding_mask(shape));
  return one_in(2) ? causal & padding : padding & causal;
}

// [..., rows, columns]. A GPU skips work only in rows of whole vectors, and of several tiles.
Dims Generator::masked_shape() {
  if (depth_ > 0 || one_in(5)) return random_shape(between(2, 3));
  const int64_t rows =
      scale_ == Scale::kLarge ? one_of({128, 192, 256}) : one_of({64, 96, 101, 128});
  const int64_t columns = one_in(5) ? one_of({16, 48, 65, 160}) : rows;
  return join(one_of<Dims>({{}, {1}, {2}, {3}, {2, 2}, {8}}), {rows, columns});
}

// Tame, and mostly an argument, which may be stored in another order.
Value Generator::pick_factor(DType dtype, DimsRef shape) {
  const Dims order = one_in(3) ? random_permutation(shape.size()) : dim_range(0, shape.size());
  const Dims stored = ir::pick(shape, invert_permutation(order));
  const Value x = tame(one_in(5) ? pick(dtype, stored, kExact) : fresh(dtype, stored));
  return note(b_.transpose(x, order), facts(x));
}

// Of [..., m, k] and [..., k, n], or [..., n, k] if `y_transposed`. Notes no facts.
Value Generator::matmul(Value x, Value y, bool y_transposed, DType dtype) {
  const int64_t rank = rank_of(x);
  const Dims batch = dim_range(0, rank - 2);
  return b_.dot_general(x, y, batch, batch, rank - 1, rank - (y_transposed ? 1 : 2), dtype);
}

Value Generator::multiplied(Value x, Value y, bool y_transposed) {
  const int64_t depth = shape_of(x).back();
  make_multipliable(x, y, depth);
  Facts known = sum_of(product_of(facts(x), facts(y)), depth);
  known.loose_zero = true;
  return note(matmul(x, y, y_transposed, dtype_of(x)), rounded(known, dtype_of(x), depth));
}

void Generator::masked() {
  const Value x = pick();
  if (rank_of(x) < 2) return;
  const Value mask = random_mask(shape_of(x));
  const Value fill = one_in(3) ? pick_like(x) : b_.zeros_like(x);
  offer(b_.select(mask, x, fill), either(facts(x), facts(fill)));
}

// The lower triangle of a matrix or of a product, which a matmul or a reduction then takes in. All
// of it is exact.
void Generator::triangular() {
  const llvm::SaveAndRestore special(has_special_values_, one_in(2));
  const DType dtype = one_of({f32, f32, f32, f64});
  const Dims shape = masked_shape();
  const DimsRef batch = DimsRef(shape).drop_back(2);
  const int64_t last = shape.size() - 1, rows = shape[last - 1], columns = shape[last];
  const int64_t depth = one_of({2, 3, 8, 16});
  const bool differentiates = one_in(4);
  Values watched;
  const auto factor = [&](DimsRef matrix) {
    const Value x = pick_factor(dtype, join(batch, matrix));
    return differentiates ? watched.emplace_back(watch(x)) : x;
  };
  Value x = one_in(2) ? factor({rows, columns}) : nullptr;
  if (!x) {
    const Value left = factor({rows, depth});
    x = multiplied(left, factor({columns, depth}), /*y_transposed=*/true);
  }
  x = note(b_.select(random_mask(shape), x, b_.zeros_like(x)), facts(x));
  if (one_in(3)) x = combined(one_of({Combiner::kMul, Combiner::kAdd}), x, factor({rows, columns}));
  if (one_in(6)) offer(x);
  if (one_in(4)) {
    x = reduced(x, last);
  } else if (one_in(4)) {
    x = note(b_.move_dim(x, last, last - 1), facts(x));
    x = multiplied(x, factor({rows, depth}));
  } else {
    x = multiplied(x, factor({columns, depth}));
  }
  offer(x);
  if (differentiates) pull_back(x, watched);
}

// As jax.nn.softmax writes it.
Value Generator::softmax_of(Value value, int64_t dim) {
  const DimsRef shape = shape_of(value);
  const Expr x(b_, value);
  const auto spread = [&](Value total) {
    return x.with(b_.broadcast_in_dim(total, shape, other_dims(shape.size(), dim)));
  };
  Value top = b_.reduce(x, dim, Combiner::kMax);
  if (one_in(2)) top = b_.max(b_.full_like(top, -INFINITY), top);
  const Expr e = exp(x - spread(StopGradientOp::create(b_, top.getType(), top)));
  return e / spread(b_.sum(e, dim));
}

// The scores are exact and, where finite, within 16 of zero. So a weight is NaN, zero or well above
// zero alike in every runtime, and its product with an infinity is the same in all.
void Generator::attention() {
  const llvm::SaveAndRestore special(has_special_values_, one_in(2));
  const DType stored = one_of({f32, f32, f32, f32, f64, f64, bf16}), dtype = std::max(stored, f32);
  const Dims shape = masked_shape();
  const DimsRef batch = DimsRef(shape).drop_back(2);
  const int64_t last = shape.size() - 1, queries = shape[last - 1], keys = shape[last];
  const int64_t depth = one_of({2, 4, 8, 16, 17});
  const bool differentiates = one_in(3);
  Values qkv;
  for (int64_t length : {queries, keys, keys}) {
    const Value x = pick_factor(stored, join(batch, {length, depth}));
    qkv.push_back(differentiates ? watch(x) : x);
  }

  const double scale = 0.25 / std::bit_ceil<uint64_t>(depth);
  Expr scores(b_, matmul(qkv[0], qkv[1], /*y_transposed=*/true, dtype));
  scores = one_in(2) ? scores * scale : scores / (1 / scale);
  const double lowest =
      dtype == f32 ? std::numeric_limits<float>::lowest() : std::numeric_limits<double>::lowest();
  const double fill = one_of<double>({-INFINITY, -INFINITY, lowest, lowest, -1e9});
  const Expr mask(b_, random_mask(shape));
  scores = one_in(6) ? scores + select(mask, scores.with(0), fill) : select(mask, scores, fill);
  Expr weights(b_, softmax_of(scores, last));
  if (one_in(6)) weights = select(mask, weights, 0);
  const Value output = matmul(weights.to(stored), qkv[2], /*y_transposed=*/false, dtype);

  // The bounds rest on a row's weights adding up to 1.
  const double relative_error =
      2 * (epsilon_of(dtype) * (64 + queries + keys) + epsilon_of(stored));
  const auto within = [&](double bound) {
    return Facts{.bound = bound, .error = bound * relative_error, .infinite = true};
  };
  offer(output, within(kTame.bound));
  if (!differentiates) return;
  const Value seed = pick_factor(dtype, shape_of(output));
  auto gradients = PullbackOp::create(b_, ValueRange(qkv).getTypes(), output, qkv, seed);
  const double by_query = 2 * depth * std::pow(kTame.bound, 3) * scale;
  offer(gradients.getResult(0), within(by_query));
  offer(gradients.getResult(1), within(queries * by_query));
  offer(gradients.getResult(2), within(queries * kTame.bound));
}

}  // namespace weft::random_programs
