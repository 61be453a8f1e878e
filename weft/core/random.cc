// Keys, bits and floats are derived as JAX derives them, so that a seed means the same in both.

#include "weft/core/random.h"

#include <cmath>
#include <numbers>

#include "weft/core/internal/op.h"

namespace weft::random {

using namespace detail;

namespace {

using Words = std::pair<Tensor, Tensor>;

// The 20-round Threefry-2x32 block cipher of Salmon et al., "Parallel random numbers: as easy as
// 1, 2, 3" (2011).
Words threefry(const Tensor& key, const Words& counter) {
  if (type_of(key) != ArrayType{u32, {2}}) fail("a key is u32[2], not ", type_string(key));
  constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  constexpr uint32_t kParity = 0x1BD11BDA;
  const Tensor k0 = key[0], k1 = key[1];
  const Tensor schedule[] = {k0, k1, k0 ^ k1 ^ kParity};
  Tensor x0 = counter.first + k0, x1 = counter.second + k1;
  for (int group = 1; group <= 5; ++group) {
    for (const int rotation : kRotations[(group - 1) % 2]) {
      x0 = x0 + x1;
      x1 = ((x1 << rotation) | (x1 >> (32 - rotation))) ^ x0;
    }
    x0 = x0 + schedule[group % 3];
    x1 = x1 + (schedule[(group + 1) % 3] + group);
  }
  return {x0, x1};
}

Words split_words(const Tensor& counter) {
  return {astype(counter >> 32, u32), astype(counter, u32)};
}

// Enciphers each element's row-major position.
Words hash_positions(const Tensor& key, const Shape& shape) {
  fail_if_error(validate_shape(shape));
  const int64_t count = ArrayType{u32, shape}.element_count();
  if (count >> 32 != 0) return threefry(key, split_words(reshape(arange(count, u64), shape)));
  return threefry(key, {zeros(shape, u32), reshape(arange(count, u32), shape)});
}

DType unsigned_of_size(int64_t bytes) {
  return bytes == 8 ? u64 : bytes == 4 ? u32 : bytes == 2 ? u16 : u8;
}

int fraction_bits(DType dtype) {
  if (!is_float(dtype)) fail("needs a float dtype, not ", describe(dtype));
  return dtype == f64 ? 52 : dtype == f32 ? 23 : dtype == f16 ? 10 : 7;
}

// The tails of a distribution need more than 16 bits on their way.
DType working_dtype(DType dtype) { return fraction_bits(dtype) > fraction_bits(f32) ? f64 : f32; }

}  // namespace

Tensor key(Exact<uint64_t> seed) {
  return tensor({static_cast<uint32_t>(seed >> 32), static_cast<uint32_t>(seed)});
}

Tensor split(const Operand& key, Exact<int64_t> count) {
  return run_array_op("random::split", key, count, [&](const Tensor& k) {
    const auto [first, second] = hash_positions(k, {count});
    return stack({first, second}, 1);
  });
}

std::pair<Tensor, Tensor> split(const Operand& key) {
  const Tensors keys =
      run_program("random::split", key.where(), {tensor_of(key)}, {},
                  [](const Tensors& k) { return unstack(random::split(k[0], 2)); });
  return {keys[0], keys[1]};
}

Tensor fold_in(const Operand& key, const Operand& counter) {
  return run_op("random::fold_in", {key, counter}, {}, [](const Tensor& k, const Tensor& n) {
    if (n.rank() != 0 || !is_integer(n.dtype()))
      fail("needs an integer scalar, not ", type_string(n));
    const Words words = size_of(n.dtype()) == 8 ? split_words(cast(n, n.dtype()) + 0)
                                                : Words(zeros({}, u32), astype(n, u32));
    const auto [first, second] = threefry(k, words);
    return stack({first, second});
  });
}

Tensor bits(const Operand& key, const Shape& shape, DType dtype) {
  return run_array_op("random::bits", key, {shape, dtype}, [&](const Tensor& k) {
    if (!is_unsigned_integer(dtype)) fail("needs an unsigned dtype, not ", describe(dtype));
    const auto [high, low] = hash_positions(k, shape);
    return dtype == u64 ? (astype(high, u64) << 32) | astype(low, u64) : astype(high ^ low, dtype);
  });
}

Tensor uniform(const Operand& key, const Shape& shape, DType dtype, const Operand& low,
               const Operand& high) {
  return run_op("random::uniform", {key, low, high}, {shape, dtype},
                [&](const Tensor& k, const Tensor& a, const Tensor& b) {
                  // Random fraction bits under the exponent of 1 give a number in [1, 2).
                  const int fraction = fraction_bits(dtype);
                  const DType word = unsigned_of_size(size_of(dtype));
                  const Tensor random = bits(k, shape, word) >> (8 * size_of(dtype) - fraction);
                  const Tensor unit = bitcast(random | bitcast(ones({}, dtype), word), dtype) - 1;
                  const Tensor from = cast(a, dtype), to = cast(b, dtype);
                  const Tensor value = unit * broadcast(to - from, shape) + from;
                  // Rounding can reach the end, which is excluded.
                  return where(value < to, value, from);
                });
}

Tensor normal(const Operand& key, const Shape& shape, DType dtype) {
  return run_array_op("random::normal", key, {shape, dtype}, [&](const Tensor& k) {
    const DType wide = working_dtype(dtype);
    const double above_minus_one = -1 + std::ldexp(0.5, -fraction_bits(wide));
    return astype(std::numbers::sqrt2 * erfinv(uniform(k, shape, wide, above_minus_one, 1)), dtype);
  });
}

Tensor truncated_normal(const Operand& key, const Operand& low, const Operand& high,
                        const Shape& shape, DType dtype) {
  return run_op("random::truncated_normal", {key, low, high}, {shape, dtype},
                [&](const Tensor& k, const Tensor& a, const Tensor& b) {
                  using std::numbers::sqrt2;
                  const DType wide = working_dtype(dtype);
                  const Tensor from = cast(a, wide), to = cast(b, wide);
                  const Tensor u = uniform(k, shape, wide, erf(from / sqrt2), erf(to / sqrt2));
                  const double inside = 1 - std::ldexp(0.5, -fraction_bits(wide));
                  return astype(clip(sqrt2 * erfinv(clip(u, -inside, inside)), from, to), dtype);
                });
}

Tensor gumbel(const Operand& key, const Shape& shape, DType dtype) {
  return run_array_op("random::gumbel", key, {shape, dtype}, [&](const Tensor& k) {
    const Tensor u = uniform(k, shape, working_dtype(dtype), std::numeric_limits<float>::min(), 1);
    return astype(-log(-log(u)), dtype);
  });
}

Tensor bernoulli(const Operand& key, const Operand& probability, const Shape& shape) {
  return run_op("random::bernoulli", {key, probability}, shape,
                [&](const Tensor& k, const Tensor& p) {
                  const DType dtype = working_dtype(float_dtype(common_dtype({p})));
                  return uniform(k, shape, dtype) < broadcast(cast(p, dtype), shape);
                });
}

Tensor randint(const Operand& key, const Shape& shape, const Operand& low, const Operand& high) {
  return run_op("random::randint", {key, low, high}, shape,
                [&](const Tensor& k, const Tensor& a, const Tensor& b) {
                  if (!is_integer(a.dtype()) || !is_integer(b.dtype()))
                    fail("the bounds must be integers");
                  const Tensor from = broadcast(astype(cast(a, i32), i64), shape);
                  const Tensor to = broadcast(astype(cast(b, i32), i64), shape);
                  // With 64 random bits, the remainder's bias is under 2^-32.
                  const Tensor offset = bits(k, shape, u64) % astype(maximum(to - from, 1), u64);
                  return astype(from + astype(offset, i64), i32);
                });
}

Tensor categorical(const Operand& key, const Operand& logits, Exact<int> axis) {
  return run_op("random::categorical", {key, logits}, axis, [&](const Tensor& k, const Tensor& x) {
    return argmax(gumbel(k, x.shape(), working_dtype(float_dtype(x.dtype()))) + x, axis);
  });
}

Tensor permutation(const Operand& key, Exact<int64_t> count) {
  return run_array_op("random::permutation", key, count,
                      [&](const Tensor& k) { return argsort(bits(k, {count}, u64)); });
}

}  // namespace weft::random
