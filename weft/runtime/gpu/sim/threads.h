// Runs a kernel's threads on the calling thread, one block at a time.

#pragma once

#include "weft/runtime/gpu/sim/simulator.h"

namespace weft::gpu::sim {

inline constexpr int kMaxBlockThreads = 1024;

struct Grid {
  int ordinal;  // Of the device.
  int64_t blocks, threads, shared_bytes;
};

// It stops at the first fault.
cuda::Result run_grid(Kernel* kernel, const Grid& grid, const void* slots);

}  // namespace weft::gpu::sim
