// For --guard_buffers: a buffer by itself, filled with NaNs, between margins that must not change.

#pragma once

#include <vector>

#include "weft/runtime/gpu/gpu.h"

namespace weft::gpu {

// It lives within the GPU's turn.
class GuardedMemory {
 public:
  GuardedMemory(Gpu& gpu, int64_t margin_bytes) : gpu_(gpu), margin_bytes_(margin_bytes) {}
  ~GuardedMemory();
  GuardedMemory(const GuardedMemory&) = delete;
  GuardedMemory& operator=(const GuardedMemory&) = delete;

  absl::StatusOr<cuda::Address> allocate(int64_t bytes);
  // Waits, and fails if a margin was written to.
  absl::Status check_margins() const;
  absl::StatusOr<std::vector<std::byte>> read(cuda::Address address, int64_t bytes) const;

 private:
  struct Allocation {
    cuda::Address start;
    int64_t bytes;  // Without the margins.
  };

  Gpu& gpu_;
  const int64_t margin_bytes_;
  std::vector<Allocation> allocations_;
};

}  // namespace weft::gpu
