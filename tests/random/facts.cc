#include "tests/random/facts.h"

#include <algorithm>

namespace weft::random_programs {

double epsilon_of(DType dtype) {
  return dtype == f16 ? 0x1p-10 : dtype == bf16 ? 0x1p-7 : dtype == f32 ? 0x1p-23 : 0x1p-52;
}

Facts either(const Facts& x, const Facts& y) {
  return {std::max(x.bound, y.bound), std::max(x.fraction_bits, y.fraction_bits),
          std::max(x.error, y.error), x.infinite || y.infinite, x.loose_zero || y.loose_zero};
}

Facts sum_of(const Facts& x, const Facts& y) {
  Facts sum = either(x, y);
  sum.bound = x.bound + y.bound;
  sum.error = x.error + y.error;
  return sum;
}

Facts sum_of(const Facts& terms, int64_t count) {
  Facts sum = terms;
  sum.bound *= count;
  sum.error *= count;
  return sum;
}

Facts product_of(const Facts& x, const Facts& y) {
  Facts product = either(x, y);
  product.bound = x.bound * y.bound;
  product.fraction_bits = x.fraction_bits + y.fraction_bits;
  product.error = x.error * y.bound + y.error * x.bound + x.error * y.error;
  return product;
}

// An exact result that a narrow type cannot hold is rounded alike by every runtime.
Facts rounded(Facts facts, DType dtype, int64_t roundings) {
  if (!is_float(dtype)) return {};
  if (facts.error > 0 || !facts.sums_exactly()) {
    facts.error += facts.bound * (roundings * epsilon_of(std::max(dtype, f32)) + epsilon_of(dtype));
  }
  if (dtype < f32) facts.bound *= 1 + epsilon_of(dtype);
  facts.infinite |= dtype == f16 && facts.bound > 0x1p15;
  return facts;
}

}  // namespace weft::random_programs
