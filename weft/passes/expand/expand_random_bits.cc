// rng_bit_generator, with the bits that XLA's CPU gives: Threefry-2x32 or Philox-4x32 (the default)
// of a running count. Both are from Salmon et al., "Parallel random numbers: as easy as 1, 2, 3".

#include <array>

#include "weft/ir/expr.h"
#include "weft/passes/expand/expand.h"

namespace weft {
namespace {

using ir::Builder;
using ir::Dims;
using ir::DimsRef;
using ir::Expr;
using ir::Values;
using Words = llvm::SmallVector<Expr, 4>;  // Of 32 bits, the least significant first.

Expr low(Expr wide) { return wide.to(u32); }
Expr high(Expr wide) { return (wide >> 32).to(u32); }

Words threefry(Expr key, Expr counter) {
  constexpr int kRotations[2][4] = {{13, 15, 26, 6}, {17, 29, 16, 24}};
  std::array keys{low(key), high(key), low(key) ^ high(key) ^ 0x1BD11BDA};
  Expr x = low(counter) + keys[0], y = high(counter) + keys[1];
  for (int injection = 1; injection <= 5; ++injection) {
    for (int rotation : kRotations[(injection - 1) % 2]) {
      x = x + y;
      y = ((y << rotation) | (y >> (32 - rotation))) ^ x;
    }
    std::rotate(keys.begin(), keys.begin() + 1, keys.end());
    x = x + keys[0];
    y = y + (keys[1] + injection);
  }
  return {x, y};
}

Words philox(Expr key, Expr counter_low, Expr counter_high) {
  Words x{low(counter_low), high(counter_low), low(counter_high), high(counter_high)};
  for (int64_t round = 0; round < 10; ++round) {
    const Expr first = x[0].to(u64) * 0xD2511F53, second = x[2].to(u64) * 0xCD9E8D57;
    x = {high(second) ^ x[1] ^ (low(key) + round * 0x9E3779B9), low(second),
         high(first) ^ x[3] ^ (high(key) + round * 0xBB67AE85), low(first)};
  }
  return x;
}

// Where Threefry puts the two words of a block side by side.
int64_t paired_dim(DimsRef shape) {
  const auto* even = llvm::find_if(shape, [](int64_t size) { return size % 2 == 0; });
  return (even != shape.end() ? even : llvm::max_element(shape)) - shape.begin();
}

}  // namespace

Expansion expand_random_bits(Builder& b, stablehlo::RngBitGeneratorOp op) {
  const mlir::Value state = op.getInitialState(), output = op.getOutput();
  const int64_t state_size = ir::element_count(state), count = ir::element_count(output);
  if (count == 0) return Values{state, b.zeros_like(output)};
  const auto state_word = [&](int64_t i) {
    return Expr(b, b.reshape(b.slice_in_dim(state, 0, i, i + 1), {}));
  };
  // If the counter has one word, the key serves as the upper one.
  const Expr key = state_word(0), start = state_word(1),
             upper = state_word(state_size == 3 ? 2 : 0);
  const auto upper_at = [&](Expr counter) { return upper + (counter < start).to(u64); };

  // Each block gives `lanes` neighbours along `dim`.
  const bool is_threefry = op.getRngAlgorithm() == stablehlo::RngAlgorithm::THREE_FRY;
  const bool is_wide = size_of(ir::dtype_of(output)) == 8;
  const int64_t lanes = (is_threefry ? 2 : 4) / (is_wide ? 2 : 1);
  const Dims shape = is_threefry && count > 1 ? Dims(ir::shape_of(output)) : Dims{count};
  const int64_t dim = paired_dim(shape);
  Dims blocks = shape;
  blocks[dim] = (shape[dim] + lanes - 1) / lanes;
  const int64_t block_count = ir::product(blocks);

  const Expr counter = start + start.with(b.iota(u64, block_count, 0));
  const Words words =
      is_threefry ? threefry(key, counter) : philox(key, counter, upper_at(counter));
  Dims column = blocks;
  column.insert(column.begin() + dim + 1, 1);
  Values columns;
  for (int64_t i = 0; i < lanes; ++i) {
    const Expr bits = is_wide ? words[2 * i].to(u64) | (words[2 * i + 1].to(u64) << 32) : words[i];
    columns.push_back(b.reshape(bits.to(ir::dtype_of(output)), column));
  }
  blocks[dim] *= lanes;
  const mlir::Value bits = b.reshape(b.concatenate(columns, dim + 1), blocks);

  const Expr end = start + block_count;
  Values next{key, end};
  if (state_size == 3) next.push_back(upper_at(end));
  for (mlir::Value& word : next) word = b.reshape(word, 1);
  return Values{b.concatenate(next, 0),
                b.reshape(b.slice_in_dim(bits, dim, 0, shape[dim]), ir::shape_of(output))};
}

}  // namespace weft
