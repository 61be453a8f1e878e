// Copies between the host and a GPU. They go through pinned memory, since a copy from any other
// kind makes the driver wait.

#pragma once

#include <deque>
#include <span>

#include "weft/runtime/gpu/cuda_api.h"

namespace weft::gpu {

// For one thread at a time, with the device's context current. It lives as long as the process.
class Staging {
 public:
  Staging(const cuda::Driver& driver, cuda::Stream* stream) : driver_(driver), stream_(stream) {}

  // The source is free again at once. It waits only if the GPU is far behind.
  absl::Status upload(cuda::Address destination, std::span<const std::byte> source);
  absl::Status download(std::span<std::byte> destination, cuda::Address source);

 private:
  struct Chunk {
    std::byte* memory;
    cuda::Event* finished;  // Follows the last copy that uses it.
  };

  // Room for one copy, of no more than a chunk.
  absl::StatusOr<std::byte*> reserve(size_t bytes);
  absl::Status start_chunk();

  const cuda::Driver& driver_;
  cuda::Stream* stream_;
  std::deque<Chunk> chunks_;  // In order of use. The last is being filled.
  size_t filled_ = 0;
};

}  // namespace weft::gpu
