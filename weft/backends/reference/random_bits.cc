// rng_bit_generator. The specification leaves the bits open; these are the ones XLA's CPU gives.

#include <algorithm>
#include <array>
#include <bit>

#include "weft/backends/reference/elements.h"
#include "weft/backends/reference/steps.h"
#include "weft/ir/ops.h"

namespace weft::reference {
namespace {

// Threefry-2x32 with 20 rounds, and Philox-4x32 with 10: Salmon et al., "Parallel random numbers:
// as easy as 1, 2, 3".
uint64_t threefry(uint64_t key, uint64_t counter) {
  constexpr int kRotations[] = {13, 15, 26, 6, 17, 29, 16, 24};
  const uint32_t low = key, high = key >> 32, keys[] = {low, high, low ^ high ^ 0x1BD11BDA};
  uint32_t x = counter + low, y = (counter >> 32) + high;
  for (int round = 1; round <= 20; ++round) {
    x += y;
    y = std::rotl(y, kRotations[(round - 1) % 8]) ^ x;
    if (round % 4 != 0) continue;
    x += keys[round / 4 % 3];
    y += keys[(round / 4 + 1) % 3] + round / 4;
  }
  return uint64_t{y} << 32 | x;
}

using Block = unsigned __int128;

Block philox(uint64_t key, Block counter) {
  auto x = std::bit_cast<std::array<uint32_t, 4>>(counter);
  uint32_t low = key, high = key >> 32;
  for (int round = 0; round < 10; ++round, low += 0x9E3779B9, high += 0xBB67AE85) {
    const uint64_t p = uint64_t{x[0]} * 0xD2511F53, q = uint64_t{x[2]} * 0xCD9E8D57;
    x = {uint32_t(q >> 32) ^ x[1] ^ low, uint32_t(q), uint32_t(p >> 32) ^ x[3] ^ high, uint32_t(p)};
  }
  return std::bit_cast<Block>(x);
}

// Each returns the number of blocks that it used.
int64_t fill_with_threefry(const Array& out, uint64_t key, uint64_t counter) {
  const int64_t count = out.type().element_count();
  if (size_of(out.dtype()) == 8 || count <= 1) {
    for (int64_t i = 0; i < count; ++i) store_bits(out, i, threefry(key, counter + i));
    return count;
  }
  // A block's halves are neighbours along the first even dimension, or else the first longest.
  Shape halved = out.shape();
  auto split = std::ranges::find_if(halved, [](int64_t size) { return size % 2 == 0; });
  if (split == halved.end()) split = std::ranges::max_element(halved);
  *split = (*split + 1) / 2;
  const int64_t dim = split - halved.begin();
  const Layout blocks = Layout::row_major(halved);
  Index block;
  for_each_index(out.shape(), [&](IndexRef index, int64_t i) {
    block.assign(index.begin(), index.end());
    block[dim] /= 2;
    store_bits(out, i, threefry(key, counter + blocks.position(block)) >> (index[dim] % 2 * 32));
  });
  return ArrayType{u64, halved}.element_count();
}

int64_t fill_with_philox(const Array& out, uint64_t key, Block counter) {
  const int64_t count = out.type().element_count(), words = size_of(out.dtype()) == 8 ? 2 : 4;
  for (int64_t i = 0; i < count; ++i) {
    store_bits(out, i, philox(key, counter + i / words) >> (i % words * 128 / words));
  }
  return (count + words - 1) / words;
}

}  // namespace

Kernel random_bits_kernel(mlir::Operation* op) {
  auto generator = llvm::dyn_cast<stablehlo::RngBitGeneratorOp>(op);
  if (!generator) return nullptr;
  const bool is_threefry = generator.getRngAlgorithm() == stablehlo::RngAlgorithm::THREE_FRY;
  return [is_threefry](const Call& call) {
    // The state is the key and the counter. If that has one word, the key serves as the upper one.
    const Array& state = call.in();
    const bool is_wide = state.shape()[0] == 3;
    const uint64_t key = load_bits(state, 0);
    Block counter = Block{load_bits(state, is_wide ? 2 : 0)} << 64 | load_bits(state, 1);
    counter += is_threefry ? fill_with_threefry(call.out(1), key, counter)
                           : fill_with_philox(call.out(1), key, counter);
    store_bits(call.out(0), 0, key);
    store_bits(call.out(0), 1, counter);
    if (is_wide) store_bits(call.out(0), 2, counter >> 64);
    return absl::OkStatus();
  };
}

}  // namespace weft::reference
