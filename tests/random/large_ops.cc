// The generator's productions that aim at what only large tensors reach: blocked matmuls, split
// reductions, and index arithmetic with large coefficients.

#include "tests/random/generator.h"

namespace weft::random_programs {

using namespace ir;

// Past the size of a small matmul's right operand, or of its work. Most leave ragged tiles.
void Generator::large_matmul() {
  const Dims sizes = one_of<Dims>({{between(2, 40), between(257, 330), between(257, 330)},
                                   {between(130, 260), between(321, 700), between(101, 140)},
                                   {between(2, 20), between(3000, 9000), between(23, 30)},
                                   {between(1100, 1500), between(60, 70), between(64, 83)},
                                   {128, 256, 320}});
  const int64_t m = sizes[0], k = sizes[1], n = sizes[2];
  const Dims batch = one_in(5) ? Dims{2} : Dims{};
  const Value x = pick_factor(f32, join(batch, {m, k}));
  offer(multiplied(x, pick_factor(f32, join(batch, {k, n}))));
  if (one_in(2)) arithmetic();  // An epilogue.
}

// A sum or a running total along a long dimension. Its terms are positive and off the grid, so
// the rounding errors of adding them in sequence pile up.
void Generator::long_sum() {
  // Enough for any pairwise sum, with runs of a few hundred terms at its leaves.
  constexpr int64_t kRoundings = 128;
  const int64_t length = *llvm::max_element(sizes_);
  Dims shape;
  for (int64_t i = below(3); i > 0; --i) {
    shape.push_back(one_of({1, 2, 3, 5, 16, 17}));
    if (!is_affordable(join(shape, length))) shape.pop_back();
  }
  const int64_t dim = between(0, shape.size());
  shape.insert(shape.begin() + dim, length);
  const DType dtype = one_of({f32, f32, f32, f64});
  const double term = one_of({0.1, 0.3, 0.7});
  const Expr is_double(b_, fresh(boolean, shape));
  const Value terms = select(is_double, is_double.with(b_.full(dtype, shape, 2 * term)), term);
  const double bound = 2 * term * length;
  offer(one_in(3) ? b_.reduce_window(terms, running_window(shape, dim), Combiner::kAdd)
                  : b_.sum(terms, dim),
        {.bound = bound, .error = bound * kRoundings * epsilon_of(dtype)});
}

// Of `count` elements.
Dims Generator::random_factors(int64_t count) {
  Dims shape{count};
  for (int64_t i = between(1, 2); i > 0; --i) {
    int64_t factor = std::min(shape.back(), one_of({between(2, 7), between(2, 400)}));
    while (shape.back() % factor != 0) --factor;
    shape.back() /= factor;
    shape.insert(shape.end() - 1, factor);
  }
  return ir::pick(shape, random_permutation(shape.size()));
}

// Rounds of reshape and transpose, whose indices nest more deeply with each.
void Generator::shuffle() {
  Value x = pick();
  const Facts known = facts(x);
  const int64_t count = element_count(x);
  if (count == 0) return;
  const bool repeats = one_in(2);
  Dims shape = random_factors(count);
  for (int64_t round = between(3, 12); round > 0; --round) {
    const int64_t last = shape.size() - 1;
    x = b_.move_dim(b_.reshape(x, shape), repeats ? 0 : below(last), last);
    if (!repeats) shape = random_factors(count);
  }
  offer(x, known);
}

}  // namespace weft::random_programs
