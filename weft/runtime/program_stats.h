#pragma once

#include <cstdint>

namespace weft {

// What a compiled program costs. Tests count these instead of timing anything.
struct ProgramStats {
  int64_t kernels = 0;  // Launches in the program's text, matmuls among them.
  int64_t matmuls = 0;
  int64_t copies = 0;
  int64_t temp_bytes = 0;
  int64_t collectives = 0;       // In one device's text. A bucket of tensors counts once.
  int64_t collective_bytes = 0;  // Of the whole tensors that those reduce, gather or broadcast.
};

}  // namespace weft
