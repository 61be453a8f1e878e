#include "weft/models/initializer.h"

#include <numbers>

#include "weft/models/internal/refuse.h"
#include "weft/models/internal/support.h"

namespace weft::nn {
namespace {

// The sum of four uniform numbers, scaled to a variance of 1.
float bell(uint64_t bits) {
  const auto total = static_cast<int32_t>((bits & 0xffff) + (bits >> 16 & 0xffff) +
                                          (bits >> 32 & 0xffff) + (bits >> 48));
  return static_cast<float>(total - 2 * 0xffff) * (std::numbers::sqrt3_v<float> / 0x10000);
}

}  // namespace

Initializer random_initializer(uint64_t seed) {
  return [seed, made = std::make_shared<uint64_t>()](const Shape& shape, float mean, float stddev) {
    double count = 1;
    for (int64_t size : shape) {
      if (size < 0) refuse("a parameter cannot have the negative size ", size);
      count *= size;
    }
    require_memory(2 * count * sizeof(float), "making a parameter");
    std::vector<float> values(count, mean);
    const uint64_t stream = random_bits(seed, (*made)++);
    if (stddev != 0) {
      for (size_t i = 0; i < values.size(); ++i) values[i] += stddev * bell(random_bits(stream, i));
    }
    return tensor(values, shape);
  };
}

}  // namespace weft::nn
