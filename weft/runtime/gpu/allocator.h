// A GPU's memory, which is kept when it is freed: the driver's own calls are slow, and wait.

#pragma once

#include <map>
#include <mutex>
#include <set>

#include "weft/runtime/base/fork.h"
#include "weft/runtime/gpu/cuda_api.h"

namespace weft::gpu {

// All work is on one stream, so a block may be given out again while work on it is still queued.
class Allocator {
 public:
  Allocator(const cuda::Driver& driver, cuda::Stream* stream) : driver_(driver), stream_(stream) {}

  // The device's context must be current.
  absl::StatusOr<cuda::Address> allocate(int64_t bytes);
  // From any thread, with the size that was asked for.
  void free(cuda::Address address, int64_t bytes);

  // Changes when memory goes back to the driver, which ends the graphs that name it.
  uint64_t generation() const { return generation_; }

 private:
  absl::Status release_idle_blocks();

  const cuda::Driver& driver_;
  cuda::Stream* stream_;
  uint64_t generation_ = 0;
  Mutex mutex_;
  // By size. Taking the lowest address makes a loop's addresses repeat, and so its graphs.
  std::map<int64_t, std::set<cuda::Address>> idle_;
};

}  // namespace weft::gpu
