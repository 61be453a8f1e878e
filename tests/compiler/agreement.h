// The compiler from the outside, at sizes that reach its threaded, blocked and tiled code: results
// against the reference runtime, and costs as counts.

#pragma once

#include <functional>
#include <vector>

#include "gtest/gtest.h"

#include "weft/core/core.h"

namespace weft {

using Tensors = std::vector<Tensor>;
using Function = std::function<Tensors(Tensors)>;

// Seeded, and uniform in [-1, 1].
Tensor sample(const Shape& shape);

// That of `weft run --check`. Attention's gradients cancel, and so use up to half of it.
inline constexpr double kTolerance = 1e-4;

// Element by element. NaNs and infinities must be in the same places, and integers equal. A finite
// float may be off by `tolerance` times its own magnitude plus the median one, since a sum that
// cancels keeps the rounding errors of its terms.
testing::AssertionResult agrees(const Tensor& got, const Tensor& wanted,
                                double tolerance = kTolerance);

// Donates copies of `inputs`. Expects the reference's results from `options`, under guard pages and
// not, and the same bits from another number of threads.
ProgramStats expect_agreement(const Function& function, const Tensors& inputs,
                              Options options = {});

}  // namespace weft
