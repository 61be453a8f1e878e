#include "weft/models/attention.h"

#include <algorithm>
#include <numbers>

#include "weft/models/internal/operands.h"
#include "weft/models/internal/refuse.h"

namespace weft::nn {
namespace {

// With as many queries, the compiler's own kernel leaves out the keys that the mask hides.
constexpr int64_t kManyQueries = 12;
// Fewer keys would save less than a branch costs.
constexpr int64_t kFewestKeys = 64;

Tensor as_boolean_mask(const Tensor& mask) {
  if (mask.dtype() == boolean) return mask;
  // Among floats, 0 hides a key in a mask of 0 and 1, and shows it in an additive one.
  if (is_float(mask.dtype())) {
    refuse("the mask is ", type_string(mask),
           ", and must be true where a key is seen\nPass an additive mask as attention's bias, or "
           "compare it: mask == 0. For a mask of 0 and 1, use mask == 1.");
  }
  check_that((mask == 0) | (mask == 1),
             "attention: an integer mask must be 1 where a key is seen, and 0 elsewhere");
  return mask == 1;
}

// How many heads of the queries share one of the keys.
int64_t group_size(const Tensor& queries, const Tensor& keys, const Tensor& values) {
  if (queries.rank() != 4 || keys.rank() != 4 || values.rank() != 4) {
    refuse("expected [batch, length, heads, head width], not ", type_string(queries), ", ",
           type_string(keys), " and ", type_string(values));
  }
  if (queries.dim(2) <= keys.dim(2) || keys.dim(2) != values.dim(2)) return 1;
  if (keys.dim(2) == 0 || queries.dim(2) % keys.dim(2) != 0)
    refuse(queries.dim(2), " heads of queries cannot share ", keys.dim(2), " of keys");
  return queries.dim(2) / keys.dim(2);
}

// [..., heads, ...] -> [..., heads / group, group, ...]
Tensor in_groups(const Tensor& x, int axis, int64_t group) {
  Shape shape = x.shape();
  shape[axis] /= group;
  shape.insert(shape.begin() + axis + 1, group);
  return reshape(x, shape);
}

Tensor written_to(const Tensor& stored, const Tensor& x, const Tensor& position) {
  if (x.rank() != 4 || stored.rank() != 4 ||
      stored.shape() != Shape{x.dim(0), stored.dim(1), x.dim(2), x.dim(3)})
    refuse(type_string(x), " does not suit a cache of ", type_string(stored));
  if (position.rank() == 0) return dynamic_update_slice_in_dim(stored, x, position, 1);
  return stored.at({iota({x.dim(0), 1}, 0), positions_from(position, x.dim(1))}).set(x);
}

}  // namespace

Tensor causal_mask(Exact<int64_t> queries, Exact<int64_t> keys,
                   const std::optional<Tensor>& first_query, SourceLocation where) {
  const CallSite site("causal_mask", where);
  const Tensor query = iota({queries, keys}, 0);
  return (first_query ? query + *first_query : query) >= iota({queries, keys}, 1);
}

Tensor attention(const Operand& input, const Tensor& keys, const Tensor& values,
                 const std::optional<Tensor>& mask, const std::optional<Tensor>& bias) {
  const CallSite site("attention", input.where());
  // Finite, so that a query which sees no key gives no NaN.
  constexpr double kUnseen = -0.7 * std::numeric_limits<float>::max();
  const Tensor queries = input.value();
  const int64_t group = group_size(queries, keys, values);
  Tensor scores = widen(
      group == 1 ? einsum("bqhd,bkhd->bhqk", queries, keys)
                 : flatten(einsum("bqhgd,bkhd->bhgqk", in_groups(queries, 2, group), keys), 1, 2));
  scores *= 1 / std::sqrt(queries.dim(-1));
  if (bias) {
    if (!is_float(bias->dtype())) refuse("the bias must have floats, not ", type_string(*bias));
    scores = maximum(scores + astype(*bias, scores.dtype()), kUnseen);
  }
  if (mask) scores = where(as_boolean_mask(*mask), scores, kUnseen);
  const Tensor weights = astype(softmax(scores), values.dtype());
  if (group == 1) return einsum("bhqk,bkhd->bqhd", weights, values);
  return flatten(einsum("bhgqk,bkhd->bqhgd", in_groups(weights, 1, group), values), 2, 3);
}

KeyValueCache init_cache(Exact<int64_t> layers, const Shape& shape, DType dtype) {
  KeyValueCache cache;
  for (int64_t i = 0; i < layers; ++i) {
    cache.keys.push_back(zeros(shape, dtype));
    cache.values.push_back(zeros(shape, dtype));
  }
  return cache;
}

Tensor attention(const Operand& input, const Tensor& keys, const Tensor& values,
                 KeyValueCache& cache, Exact<int64_t> layer, const Tensor& position) {
  const CallSite site("attention", input.where());
  const Tensor queries = input.value();
  if (layer < 0 || layer >= std::ssize(cache.keys) || layer >= std::ssize(cache.values))
    refuse("the cache has no layer ", int64_t{layer});
  cache.keys[layer] = written_to(cache.keys[layer], keys, position);
  cache.values[layer] = written_to(cache.values[layer], values, position);
  const int64_t length = queries.dim(1), capacity = cache.keys[layer].dim(1);
  const Tensor places = positions_from(position, length);
  const auto attend_to_first = [&](int64_t count) {
    const auto first = [&](const Tensor& x) {
      return astype(slice(x, 1, 0, count), queries.dtype());
    };
    return attention(queries, first(cache.keys[layer]), first(cache.values[layer]),
                     reshape(places, {-1, 1, length, 1}) >= arange(count));
  };
  if (length >= kManyQueries) return attend_to_first(capacity);
  // Shapes are static, so there is a branch for each power of two.
  const Tensor last = max(places);
  const auto attend_to_enough = [&](const auto& self, int64_t count) -> Tensor {
    if (count >= capacity) return attend_to_first(capacity);
    return cond(
        last < count, [&] { return attend_to_first(count); },
        [&] { return self(self, 2 * count); });
  };
  return attend_to_enough(attend_to_enough, kFewestKeys);
}

Tensor positions_from(const Operand& position, Exact<int64_t> length) {
  const CallSite site("positions_from", position.where());
  const Tensor first = position.value();
  if (first.rank() > 1 || !is_integer(first.dtype()))
    refuse("expected an integer position, or one for each text, not ", type_string(first));
  return reshape(first, {-1, 1}) + arange(length);
}

Rotation rotation(const Operand& positions, Exact<int64_t> head_width,
                  const RotaryOptions& options) {
  const CallSite site("rotation", positions.where());
  if (head_width < 2 || head_width % 2 != 0)
    refuse("the head width must be even, not ", int64_t{head_width});
  if (!(options.base > 0 && options.factor > 0 && options.fast_turns > options.slow_turns))
    refuse("the base and the factor must be positive, and fast_turns more than slow_turns");
  std::vector<float> rates;
  for (int64_t i = 0; i < head_width; i += 2) {
    const double rate = std::pow(options.base, -1.0 * i / head_width);
    const double turns = rate * options.original_context / (2 * std::numbers::pi);
    const double kept = (turns - options.slow_turns) / (options.fast_turns - options.slow_turns);
    rates.push_back(std::lerp(rate / options.factor, rate, std::clamp(kept, 0.0, 1.0)));
  }
  const Tensor angles = expand_dims(astype(positions, f32), -1) * tensor(rates);
  return {cos(angles), sin(angles)};
}

Tensor rotate(const Rotation& rotation, const Operand& input) {
  return in_wide_floats("rotate", input, [&](const Tensor& x) {
    if (x.rank() != 4 || x.dim(3) != 2 * rotation.cos.dim(-1)) {
      refuse("expected [batch, length, heads, ", 2 * rotation.cos.dim(-1), "], not ",
             type_string(x));
    }
    // As views, the halves and their exchange fuse with whatever is around them.
    const Tensor halves = in_groups(x, 3, x.dim(3) / 2);
    const auto spread = [](const Tensor& y) { return y[{kEllipsis, kNewAxis, kNewAxis, Slice()}]; };
    const Tensor signs = 2 * iota({2, 1}, 0, f32) - 1;
    return flatten(halves * spread(rotation.cos) + flip(halves, 3) * (signs * spread(rotation.sin)),
                   3, 4);
  });
}

}  // namespace weft::nn
