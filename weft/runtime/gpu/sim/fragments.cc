#include "weft/runtime/gpu/sim/fragments.h"

#include <bit>
#include <cmath>

#include "weft/runtime/dtype.h"

namespace weft::gpu::sim {
namespace {

// Tensor cores ignore the other bits of a tf32.
constexpr uint32_t kTf32Bits = 0xffffe000;

uint16_t half_of(int32_t word, int which) { return static_cast<uint32_t>(word) >> 16 * which; }

// The product of two words: the sum of two products, for types of 16 bits.
float multiply_words(MmaForm form, int32_t a, int32_t b) {
  if (form == MmaForm::tf32)
    return std::bit_cast<float>(a & kTf32Bits) * std::bit_cast<float>(b & kTf32Bits);
  const auto number = [&](int32_t word, int which) -> float {
    if (form == MmaForm::f16) return float(std::bit_cast<Float16>(half_of(word, which)));
    return float(std::bit_cast<BFloat16>(half_of(word, which)));
  };
  return number(a, 0) * number(b, 0) + number(a, 1) * number(b, 1);
}

}  // namespace

// The depth is eight words. Row r of A and column c of B have word w in lane 4 (r % 8) + w % 4, and
// in lane 4 c + w % 4.
void multiply_fragments(MmaForm form, const WarpRegisters& operands, int lane, int32_t* sums) {
  for (int i = 0; i < 4; ++i) {
    const int row = lane / 4 + 8 * (i / 2), column = 2 * (lane % 4) + i % 2;
    auto sum = std::bit_cast<float>(sums[i]);
    for (int word = 0; word < 8; ++word) {
      sum += multiply_words(form, operands[4 * (row % 8) + word % 4][row / 8 + 2 * (word / 4)],
                            operands[4 * column + word % 4][4 + word / 4]);
    }
    sums[i] = std::bit_cast<int32_t>(sum);
  }
}

void deal_matrices(const WarpRegisters& rows, bool transposes, int lane, int32_t* registers) {
  for (int matrix = 0; matrix < 4; ++matrix) {
    const auto element = [&](int row, int column) -> uint32_t {
      if (transposes) std::swap(row, column);
      return half_of(rows[8 * matrix + row][column / 2], column % 2);
    };
    const int row = lane / 4, column = 2 * (lane % 4);
    registers[matrix] = element(row, column) | element(row, column + 1) << 16;
  }
}

float approximate_exp2(float x) { return std::exp2(x); }

// Ties go away from zero.
uint32_t round_to_tf32(float x) {
  return (std::bit_cast<uint32_t>(x) + (std::isnan(x) ? 0 : 0x1000)) & kTf32Bits;
}

}  // namespace weft::gpu::sim
