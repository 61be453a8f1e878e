// The generator's productions that move, reduce and contract.

#include "tests/random/generator.h"

namespace weft::random_programs {

using namespace ir;
using namespace stablehlo;
using ir::dtype_of;
using Direction = Builder::Direction;

namespace {

// The shape whose dimension layout[i] has sizes[i].
Dims laid_out(DimsRef sizes, DimsRef layout) { return ir::pick(sizes, invert_permutation(layout)); }

}  // namespace

void Generator::broadcast() {
  const Value x = pick();
  Dims shape(shape_of(x));
  for (int64_t& size : shape) size = size == 1 ? random_size() : size;
  shape.append(random_shape(between(0, 2)));
  Dims order = random_permutation(shape.size());
  if (!one_in(4)) std::sort(order.begin(), order.begin() + rank_of(x));
  if (!is_affordable(shape)) return;
  offer(b_.broadcast_in_dim(x, laid_out(shape, order), DimsRef(order).take_front(rank_of(x))),
        facts(x));
}

// Merges some dimensions, and splits others.
void Generator::reshape() {
  const Value x = pick();
  Dims shape;
  for (int64_t size : shape_of(x)) {
    if (!shape.empty() && one_in(2)) size *= shape.pop_back_val();
    if (const int64_t factor = one_in(2) ? random_size() : between(1, 4);
        factor > 0 && size % factor == 0 && one_in(2)) {
      shape.append(one_in(2) ? Dims{factor, size / factor} : Dims{size / factor, factor});
    } else if (size != 1 || one_in(2)) {
      shape.push_back(size);
    }
  }
  if (is_affordable(shape)) offer(b_.reshape(x, shape), facts(x));
}

void Generator::transpose() {
  const Value x = pick();
  offer(one_in(4) ? b_.reverse(x, random_subset(rank_of(x)))
                  : b_.transpose(x, random_permutation(rank_of(x))),
        facts(x));
}

void Generator::slice() {
  const Value x = pick();
  Dims starts, limits, strides;
  for (int64_t size : shape_of(x)) {
    const int64_t length = one_in(2) ? size : between(std::min<int64_t>(size, !one_in(30)), size);
    starts.push_back(between(0, size - length));
    limits.push_back(starts.back() + length);
    strides.push_back(one_of({1, 1, 1, 2, 3}));
  }
  offer(b_.slice(x, starts, limits, strides), facts(x));
}

void Generator::pad() {
  const Value x = pick(), padding = pick(dtype_of(x), {});
  Dims low, high, interior;
  for (int64_t dim = 0; dim < rank_of(x); ++dim) {
    low.push_back(one_of({0, 0, 0, 1, 2, 9, -1, -2}));
    high.push_back(one_of({0, 0, 0, 1, 2, 9, -1, -2}));
    interior.push_back(one_of({0, 0, 0, 0, 1, 2}));
  }
  const ShapeOr shape = pad_shape(shape_of(x), low, high, interior);
  if (!shape.ok() || !is_affordable(*shape)) return;
  offer(b_.pad(x, padding, low, high, interior), either(facts(x), facts(padding)));
}

void Generator::concatenate() {
  Values inputs{pick()};
  if (rank_of(inputs[0]) == 0) return;
  const int64_t dim = below(rank_of(inputs[0]));
  Facts known = facts(inputs[0]);
  for (int64_t i = between(1, 3); i > 0; --i) {
    Dims shape(shape_of(inputs[0]));
    if (one_in(2)) shape[dim] = random_size();
    if (!is_affordable(shape)) continue;
    inputs.push_back(pick(dtype_of(inputs[0]), shape));
    known = either(known, facts(inputs.back()));
  }
  if (is_affordable(*concatenate_shape(inputs, dim))) offer(b_.concatenate(inputs, dim), known);
}

Values Generator::start_indices(DimsRef shape) {
  const DType dtype = random_dtype(kInteger);
  Values starts;
  for (int64_t size : shape) starts.push_back(pick_indices({}, size, dtype));
  return starts;
}

void Generator::dynamic_slice() {
  const Value x = pick();
  Dims sizes(shape_of(x));
  for (int64_t& size : sizes) size = std::min(size, one_of({size, int64_t{1}, random_size()}));
  offer(b_.dynamic_slice(x, start_indices(shape_of(x)), sizes), facts(x));
}

// The update is often made from the tensor itself, where writing in place could overtake reading.
Value Generator::updated(Value x) {
  Dims sizes(shape_of(x));
  for (int64_t& size : sizes) size = std::min(size, one_of({size, int64_t{1}, random_size()}));
  const Values starts = start_indices(shape_of(x));
  Value update = pick(dtype_of(x), sizes, facts(x).error == 0 ? kExact : kAnything);
  if (one_in(2)) {
    Value old = b_.dynamic_slice(x, one_in(2) ? starts : start_indices(shape_of(x)), sizes);
    if (one_in(3)) old = b_.reverse(old, random_subset(sizes.size()));
    note(old, facts(x));
    update = one_in(4) ? old : combined(random_combiner(dtype_of(x)), old, update);
  }
  return note(b_.dynamic_update_slice(x, update, starts), either(facts(x), facts(update)));
}

void Generator::dynamic_update() { offer(updated(pick())); }

// Null if the slices would be too many, or the operand is empty.
GatherDimensionNumbersAttr Generator::random_slices(DimsRef operand, Value& indices, Dims& sizes) {
  if (product(operand) == 0) return {};
  Dims batch = random_shape(below(3)), started, collapsed, batching, index_batching;
  int64_t limit = 0;
  for (auto [dim, size] : llvm::enumerate(operand)) {
    const bool is_batching = one_in(6), is_started = !is_batching && !one_in(3);
    sizes.push_back(is_batching || (is_started && one_in(2)) ? 1
                                                             : one_of({size, between(1, size)}));
    if (is_batching) {
      batching.push_back(dim);
      index_batching.push_back(batch.size());
      batch.push_back(size);
    } else if (sizes.back() == 1 && !one_in(4)) {
      collapsed.push_back(dim);
    }
    if (!is_started) continue;
    started.insert(started.begin() + between(0, started.size()), dim);
    limit = std::max(limit, size - sizes.back());
  }
  const int64_t offset_rank = operand.size() - collapsed.size() - batching.size();
  Dims offsets = random_permutation(batch.size() + offset_rank);
  offsets.truncate(offset_rank);
  llvm::sort(offsets);
  const int64_t vector_dim = one_in(2) ? batch.size() : between(0, batch.size());
  for (int64_t& dim : index_batching) dim += dim >= vector_dim;
  if (started.size() != 1 || vector_dim < batch.size() || one_in(2)) {
    batch.insert(batch.begin() + vector_dim, started.size());
  }
  const auto numbers = GatherDimensionNumbersAttr::get(
      b_.getContext(), offsets, collapsed, batching, index_batching, started, vector_dim);
  if (!is_affordable(batch) || !is_affordable(*gather_shape(operand, batch, numbers, sizes)))
    return {};
  indices = pick_indices(batch, limit, random_dtype(kInteger));
  return numbers;
}

void Generator::gather() {
  const Value x = pick();
  Value indices;
  Dims sizes;
  if (const auto numbers = random_slices(shape_of(x), indices, sizes)) {
    offer(b_.gather(x, indices, numbers, sizes), facts(x));
  }
}

void Generator::scatter() {
  const Value x = tame(pick(kAnyKind, kExact));
  Value indices;
  Dims sizes;
  const auto numbers = random_slices(shape_of(x), indices, sizes);
  if (!numbers) return;
  const Dims shape = *gather_shape(shape_of(x), shape_of(indices), numbers, sizes);
  const Value updates = tame(pick(dtype_of(x), shape, kExact));
  if (one_in(6)) {
    const Value other = pick(i32, shape_of(x)), others = pick(i32, shape);
    const Values results =
        b_.scatter({x, other}, indices, {updates, others}, to_scatter(numbers),
                   [&](ValueRange v) { return Values{v[2], b_.sub(v[3], v[1])}; });
    for (Value result : results) offer(result, kTame);
    return;
  }
  // Updates are applied in order, so even sums that round are the same everywhere.
  const Combiner combiner = one_in(3) ? Combiner::kReplace : random_combiner(dtype_of(x));
  offer(b_.scatter(x, indices, updates, to_scatter(numbers), combiner),
        combiner == Combiner::kAdd ? sum_of(kTame, 2 + 2 * element_count(indices) + product(shape))
                                   : kTame);
}

Value Generator::reduced(Value x, DimsRef dimensions) {
  const DType dtype = dtype_of(x);
  const int64_t count = product(ir::pick(shape_of(x), dimensions));
  const Combiner combiner = random_combiner(dtype);
  if (combiner == Combiner::kAdd) x = summable(x, count + 1);
  const bool has_init = one_in(6);
  const Value init = has_init ? tame(pick(dtype, {}, kExact)) : nullptr;
  Facts known = either(facts(x), facts(init));
  known.infinite |= count == 0;
  if (combiner == Combiner::kAdd) known = rounded(sum_of(known, count + 1), dtype, count);
  if (!has_init) return note(b_.reduce(x, dimensions, combiner), known);
  const auto body = [&](ValueRange pair) {
    if (combiner == Combiner::kAdd || element_count(x) > 1 << 11 || one_in(2)) {
      return Values{b_.combine(combiner, pair[0], pair[1])};
    }
    // The same, in a way that no kernel can hold.
    const Value both = b_.concatenate({b_.reshape(pair[0], 1), b_.reshape(pair[1], 1)}, 0);
    return Values{b_.reduce(both, 0, combiner)};
  };
  return note(b_.reduce(x, init, dimensions, body)[0], known);
}

void Generator::reduce() {
  const Value x = pick();
  offer(reduced(x, random_subset(rank_of(x))));
}

// As JAX writes argmax and argmin.
void Generator::arg_reduce() {
  const Value x = pick(kNumber, kExact);
  if (rank_of(x) == 0) return;
  const int64_t dim = below(rank_of(x));
  const bool is_max = one_in(2);
  const Number worst = identity_of(is_max ? Combiner::kMax : Combiner::kMin, dtype_of(x));
  const auto body = [&](ValueRange v) -> Values {
    const Expr a(b_, v[0]), i(b_, v[1]), c(b_, v[2]), j(b_, v[3]);
    const Expr is_better = is_max ? a > c : a < c, wins = is_better | ne(a, a);
    const Expr is_first = i < j, takes_index = wins | (eq(a, c) & is_first);
    return {select(wins, a, c), select(takes_index, i, j)};
  };
  // Which of several NaNs wins depends on the order.
  const Values results = b_.reduce({without_nan(x), b_.iota(i32, shape_of(x), dim)},
                                   {b_.scalar(dtype_of(x), worst), b_.scalar(i32, 0)}, dim, body);
  if (one_in(2)) offer(results[0], either(kTame, {.loose_zero = true}));
  offer(results[1]);
}

// Reduces, and uses the result on the same rows.
void Generator::normalise() {
  const Value x = pick();
  const int64_t rank = rank_of(x);
  const Dims dims = rank > 0 && !one_in(3) ? Dims{rank - 1} : random_subset(rank);
  const Value total = reduced(x, dims);
  offer(total);
  const Value spread =
      note(b_.broadcast_in_dim(total, shape_of(x), other_dims(rank, dims)), facts(total));
  const Combiner combiner = one_in(4) ? Combiner::kMul : random_combiner(dtype_of(x));
  offer(combined(combiner, one_in(4) ? pick_like(x) : x, spread));
}

void Generator::softmax() {
  Value value = pick(kFloat);
  if (rank_of(value) == 0) return;
  value = tame(convert(value, std::max(dtype_of(value), f32)));
  const DimsRef shape = shape_of(value);
  const int64_t dim = one_in(4) ? below(shape.size()) : shape.size() - 1;
  const Facts known{.bound = 1, .error = 4 * std::expm1(2 * facts(value).error) + 1e-300};
  offer(softmax_of(value, dim), rounded(known, dtype_of(value), 64 + shape[dim]));
}

void Generator::dot() {
  Value x = pick(one_in(10) ? kAnyKind : one_in(4) ? kNumber : kFloat);
  const int64_t rank = rank_of(x), summed = std::min<int64_t>(rank, one_of({1, 1, 1, 1, 2, 0}));
  const int64_t batched = one_in(3) ? between(0, rank - summed) : 0;
  const Dims order = one_in(2) ? dim_range(0, rank) : random_permutation(rank);
  const DimsRef batch = DimsRef(order).take_front(batched),
                inner = DimsRef(order).take_back(summed);
  const Dims free = random_shape(one_of({1, 1, 1, 0, 2}));
  const Dims sizes = join(ir::pick(shape_of(x), join(batch, inner)), free);
  const Dims result = join(ir::pick(shape_of(x), other_dims(rank, inner)), free);
  if (!is_affordable(sizes) || !is_affordable(result)) return;
  const Dims layout = one_in(2) ? dim_range(0, sizes.size()) : random_permutation(sizes.size());
  const DType dtype = one_in(8) && facts(x).error == 0 && is_float(dtype_of(x))
                          ? random_dtype(kFloat)
                      : dtype_of(x) < f32 && is_float(dtype_of(x)) ? one_of({dtype_of(x), f32})
                                                                   : dtype_of(x);
  Value y = pick(dtype_of(x), laid_out(sizes, layout),
                 dtype_of(x) < f32 || dtype < f32 ? kExact : kAnything);
  const int64_t count = product(ir::pick(shape_of(x), inner));
  make_multipliable(x, y, count);
  Facts known = sum_of(product_of(facts(x), facts(y)), count);
  known.loose_zero = true;
  offer(b_.dot_general(x, y, batch, DimsRef(layout).take_front(batched), inner,
                       DimsRef(layout).slice(batched, summed), dtype),
        rounded(known, std::min(dtype, std::max(dtype_of(x), f32)), count));
}

Window Generator::random_window(DimsRef shape, bool dilates) {
  Window window;
  for (int64_t size : shape) {
    window.sizes.push_back(std::clamp<int64_t>(size, 1, one_of({1, 1, 2, 3, 5})));
    window.strides.push_back(one_of({1, 1, 2, 3}));
    window.low.push_back(one_of({0, 0, 0, 1, 2, -1}));
    window.high.push_back(one_of({0, 0, 0, 1, 2, -1}));
    window.base_dilations.push_back(dilates && one_in(6) ? 2 : 1);
    window.dilations.push_back(dilates && one_in(6) ? 2 : 1);
  }
  return window;
}

// As JAX writes a cumulative sum, from either end.
Window Generator::running_window(DimsRef shape, int64_t dim) {
  Window window = Window{.sizes = Dims(shape.size(), 1)}.with_defaults();
  window.sizes[dim] = shape[dim];
  (one_in(3) ? window.high : window.low)[dim] = shape[dim] - 1;
  return window;
}

void Generator::convolution() {
  const int64_t n = between(0, 2), groups = one_of({1, 1, 2, 3}), depth = between(1, 3);
  const int64_t feature_groups = one_in(2) ? groups : 1, batch_groups = groups / feature_groups;
  const Dims image = random_shape(n);
  const Window window = random_window(image, /*dilates=*/true);
  const Dims input = join({between(1, 2) * batch_groups, depth * feature_groups}, image);
  const Dims kernel = join({depth, between(1, 5) * groups}, window.sizes);
  const Dims from = random_permutation(n + 2), with = random_permutation(n + 2);
  const Dims to = random_permutation(n + 2);
  const auto numbers = ConvDimensionNumbersAttr::get(
      b_.getContext(), from[0], from[1], DimsRef(from).drop_front(2), with[0], with[1],
      DimsRef(with).drop_front(2), to[0], to[1], DimsRef(to).drop_front(2));
  const Dims lhs = laid_out(input, from), rhs = laid_out(kernel, with);
  const Dims shape = *convolution_shape(lhs, rhs, numbers, window, feature_groups, batch_groups);
  if (!is_affordable(input) || !is_affordable(shape)) return;
  const DType dtype = random_dtype(kNumber);
  const Value x = tame(pick(dtype, lhs, kExact)), weights = tame(pick(dtype, rhs, kExact));
  const Value result = b_.convolution(x, weights, numbers, window, feature_groups, batch_groups);
  const bool reversed[] = {one_in(4), one_in(4)};
  result.getDefiningOp<ConvolutionOp>().setWindowReversal(llvm::ArrayRef(reversed, n));
  Facts known = sum_of(product_of(kTame, kTame), depth * product(window.sizes));
  known.loose_zero = true;
  offer(result, rounded(known, dtype));
}

void Generator::pool() {
  Value x = pick();
  const bool is_running = rank_of(x) > 0 && element_count(x) > 0 && one_in(2);
  const Window window = is_running ? running_window(shape_of(x), below(rank_of(x)))
                                   : random_window(shape_of(x), /*dilates=*/true);
  const Dims shape = *window_counts(shape_of(x), window);
  const int64_t count = product(window.sizes);
  if (!is_affordable(shape) || (!is_running && product(shape) * count > 1 << 19)) return;
  const Combiner combiner = random_combiner(dtype_of(x));
  x = summable(x, count);
  Facts known = facts(x);
  if (combiner == Combiner::kAdd) known = rounded(sum_of(known, count), dtype_of(x), count);
  known.infinite = true;
  offer(b_.reduce_window(x, window, combiner), known);
}

void Generator::unpool() {
  const Value x = pick(kNumber, kExact);
  const Window window = random_window(shape_of(x), /*dilates=*/false);
  const Dims shape = *window_counts(shape_of(x), window);
  const int64_t count = product(window.sizes);
  if (!is_affordable(shape) || product(shape) * count > 1 << 17) return;
  const Value source = tame(pick(dtype_of(x), shape, kExact));
  offer(b_.select_and_scatter(x, source, window, one_of({Direction::GE, Direction::LT})),
        sum_of(kTame, 2 * count));
}

void Generator::sort() {
  const Value keys = without_nan(pick(kAnyKind, kExact));
  if (rank_of(keys) == 0 || element_count(keys) > 1 << 13) return;
  if (one_in(3)) {
    for (Value result : b_.top_k(keys, between(0, shape_of(keys).back()))) offer(result, kTame);
    return;
  }
  Values inputs{keys};
  if (one_in(2)) inputs.push_back(pick(random_dtype(kAnyKind), shape_of(keys)));
  const Direction direction = one_of({Direction::LT, Direction::GT});
  const bool total_order = one_in(2);
  const Values results = b_.sort(inputs, between(-1, rank_of(keys) - 1), [&](ValueRange pairs) {
    return Values{b_.compare(direction, pairs[0], pairs[1], total_order)};
  });
  for (auto [result, input] : llvm::zip(results, inputs)) offer(result, facts(input));
}

}  // namespace weft::random_programs
