#pragma once

#include "weft/backends/backend.h"

namespace weft::gpu {

// Both make the same kernels. One writes them as PTX, the other as host code for the simulator.
std::unique_ptr<Backend> make_backend();
std::unique_ptr<Backend> make_simulated_backend();

}  // namespace weft::gpu
