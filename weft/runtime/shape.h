#pragma once

#include <cstdint>
#include <vector>

namespace weft {

// The size of each dimension, outermost first. Elements are always dense and row-major.
using Shape = std::vector<int64_t>;

}  // namespace weft
