// Runtimes may sum in any order, fuse multiplies with adds, and differ by ULPs in exp. A blanket
// tolerance would be both blind and noisy, so the generator tracks Facts about each float instead.
// Most floats stay on a grid so coarse that their arithmetic is exact, and must match bit for bit.
// The rest carry a bound on their error, and never reach an op that could magnify it without limit,
// such as a comparison.

#pragma once

#include <cmath>
#include <cstdint>

#include "weft/runtime/dtype.h"

namespace weft::random_programs {

// What holds for each element of a float tensor. Any element may be NaN.
struct Facts {
  double bound = 0;         // On the magnitude of the finite ones.
  int fraction_bits = 0;    // If there is no error, they are multiples of 2^-fraction_bits.
  double error = 0;         // On how far two runtimes may differ.
  bool infinite = false;    // Some may be.
  bool loose_zero = false;  // A zero may have either sign.

  bool sums_exactly() const { return std::ldexp(bound, fraction_bits) < 0x1p24; }
};

// Those of arguments, and of whatever a loop carries.
inline constexpr Facts kTame{.bound = 8, .fraction_bits = 1, .infinite = true};

double epsilon_of(DType dtype);

Facts either(const Facts& x, const Facts& y);
Facts sum_of(const Facts& x, const Facts& y);
Facts sum_of(const Facts& terms, int64_t count);
Facts product_of(const Facts& x, const Facts& y);
// After this many roundings to f32 or wider, and one to `dtype`.
Facts rounded(Facts facts, DType dtype, int64_t roundings = 1);

}  // namespace weft::random_programs
