#include "weft/runtime/gpu/allocator.h"

#include <algorithm>
#include <bit>

#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/status.h"

namespace weft::gpu {
namespace {

// Near sizes share their blocks, at a cost of an eighth at most. The driver itself hands out
// nothing finer than the first limit, and maps pages of the second.
int64_t block_size(int64_t bytes) {
  const int64_t unit = std::clamp<int64_t>(std::bit_floor<uint64_t>(bytes) / 8, 512, 2 << 20);
  return round_up(std::max<int64_t>(bytes, 1), unit);
}

}  // namespace

absl::StatusOr<cuda::Address> Allocator::allocate(int64_t bytes) {
  bytes = block_size(bytes);
  {
    const std::lock_guard lock(mutex_);
    if (std::set<cuda::Address>& idle = idle_[bytes]; !idle.empty()) {
      return idle.extract(idle.begin()).value();
    }
  }
  cuda::Address address = 0;
  cuda::Result result = driver_.mem_alloc(&address, bytes);
  if (result == cuda::Result::out_of_memory) {
    WEFT_RETURN_IF_ERROR(release_idle_blocks());
    result = driver_.mem_alloc(&address, bytes);
  }
  if (result == cuda::Result::out_of_memory) {
    size_t free = 0, total = 0;
    driver_.mem_get_info(&free, &total);
    return absl::ResourceExhaustedError(
        absl::StrCat("out of memory on the GPU: ", format_bytes(bytes), " more is needed, with ",
                     format_bytes(total - free), " in use of its ", format_bytes(total)));
  }
  WEFT_RETURN_IF_ERROR(driver_.check(result, "allocating memory"));
  return address;
}

void Allocator::free(cuda::Address address, int64_t bytes) {
  const std::lock_guard lock(mutex_);
  idle_[block_size(bytes)].insert(address);
}

absl::Status Allocator::release_idle_blocks() {
  WEFT_RETURN_IF_ERROR(driver_.check(driver_.stream_synchronize(stream_), "running a program"));
  ++generation_;
  const std::lock_guard lock(mutex_);
  for (const auto& [bytes, addresses] : std::exchange(idle_, {})) {
    for (const cuda::Address address : addresses) {
      WEFT_RETURN_IF_ERROR(driver_.check(driver_.mem_free(address), "freeing memory"));
    }
  }
  return absl::OkStatus();
}

}  // namespace weft::gpu
