#pragma once

#include <functional>

#include "weft/core/tensor.h"

namespace weft::nn {

// Makes one parameter, with the given mean and standard deviation.
using Initializer = std::function<Tensor(const Shape& shape, double mean, double stddev)>;

// Draws f32 values from a bell curve that ends at 3.5 standard deviations. It compiles nothing, and
// a seed gives the same bits on every machine and runtime. Copies share one stream.
Initializer random_initializer(uint64_t seed);

}  // namespace weft::nn
