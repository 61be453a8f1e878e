// The generator's productions for complex and tiny dtypes, and for small solvers.

#include "tests/random/generator.h"
#include "weft/ir/expr.h"

namespace weft::random_programs {

using namespace ir;
using namespace stablehlo;

// Exact and tame, with no NaN or infinity. No derivative passes, since none is bounded.
Value Generator::finite(DType dtype, DimsRef shape) {
  const Value x = without_infinity(without_nan(pick(dtype, shape, kExact)));
  return StopGradientOp::create(b_, x.getType(), x);
}

// All of it is exact, but for one function at the end.
void Generator::complex_chain() {
  const DType dtype = one_of({f32, f64});
  const Dims shape = random_shape(between(1, 3));
  const int64_t dim = below(shape.size()), length = shape[dim];
  if (length > 64 || product(shape) == 0) return;
  const auto draw = [&](DimsRef wanted) {
    const Value re = finite(dtype, wanted);
    return Expr(b_, b_.complex(re, finite(dtype, wanted)));
  };
  const Expr z = draw(shape), w = draw(shape);
  const auto pairs = [&](Combiner combiner) {
    return [=, this](ValueRange x) { return Values{b_.combine(combiner, x[0], x[1])}; };
  };
  Value result;
  switch (below(8)) {
    case 0:
      result = z * z.with(b_.conj(w)) - w;
      break;
    case 1:
      result = b_.dot_general(z, draw({length, between(1, 3)}), {}, {}, dim, 0);
      break;
    case 2:
      result = b_.sum(z * w, dim);
      break;
    case 3:
      result = b_.concatenate({b_.reverse(z, dim), select(z < w, z, w)}, dim);
      break;
    case 4:
      result = b_.sort({z, w}, dim,
                       [&](ValueRange x) { return Values{z.with(x[0]) < z.with(x[1])}; })[1];
      break;
    case 5:
      result = b_.scan(b_.sum(w, dim), b_.move_dim(z, dim, 0), length, pairs(Combiner::kAdd))[0];
      break;
    case 6:
      result = b_.reduce_window(z, running_window(shape, dim), Combiner::kAdd);
      break;
    default: {
      const Value y =
          one_of<Value>({sqrt(z + 9), log(z + 9), w / (z + 9), exp(z / 8), tanh(z / 8)});
      return offer(one_in(2) ? b_.real(y) : b_.imag(y),
                   {.bound = 12, .error = 200 * epsilon_of(dtype)});
    }
  }
  if (depth_ == 0 && !is_differentiating_) other_results_.push_back(result);
  for (Value part : {b_.real(result), b_.imag(result)})
    offer(part, {.bound = 128.0 * length + 8, .fraction_bits = 2, .loose_zero = true});
}

// The diagonal dominates, so the pivots are never close, and errors stay small.
void Generator::solver() {
  const DType dtype = one_of({f32, f64});
  const int64_t n = one_of({1, 2, 3, 6, 7, 16, 20});
  const Dims batch = random_shape(below(3)), shape = join(batch, {n, n});
  const bool is_left = one_in(2);
  const int64_t columns = one_of({1, 2, 5, 17}), last = shape.size() - 1;
  const Dims right = join(batch, is_left ? Dims{n, columns} : Dims{columns, n});
  if (!is_affordable(shape) || !is_affordable(right)) return;
  const Expr row(b_, b_.iota(i32, shape, last - 1)), column(b_, b_.iota(i32, shape, last));
  const Expr a = select(eq(row, column), 4, row.with(finite(dtype, shape)) / (8 * n));
  const Facts known{.bound = 16, .error = 16 * (n + 4) * epsilon_of(dtype)};
  if (one_in(3)) return offer(b_.cholesky(a, one_in(2)), known);
  if (one_in(2)) {
    const Triangular form{is_left, one_in(2), one_in(2), static_cast<Transpose>(below(3))};
    return offer(b_.triangular_solve(a, finite(dtype, right), form),
                 {.bound = 32, .error = 2 * known.error});
  }
  auto lu =
      LuOp::create(b_, a.value().getType(), b_.type(i32, join(batch, n)), b_.reverse(a, last - 1));
  offer(lu.getLu(), known);
  offer(lu.getPivots());
}

void Generator::tiny() {
  const DType dtype = one_of({i4, u4, f8e4m3fn, f8e5m2, f8e4m3fnuz, f4e2m1fn});
  const Dims shape = random_shape(between(1, 3));
  const Expr x = Expr(b_, finite(f32, shape)).to(dtype), y = Expr(b_, finite(f32, shape)).to(dtype);
  const Value result =
      one_of<Value>({x + y, x * y, max(x, y), b_.reverse(x, 0), b_.reduce(x, 0, Combiner::kMin)});
  if (depth_ == 0 && !is_differentiating_) other_results_.push_back(result);
  offer(b_.convert(result, i32));
}

}  // namespace weft::random_programs
