#include "weft/runtime/gpu/guarded_memory.h"

#include <algorithm>

#include "weft/runtime/base/status.h"

namespace weft::gpu {
namespace {

constexpr unsigned char kPoison = 0xff;  // A NaN in every float type.

}  // namespace

GuardedMemory::~GuardedMemory() {
  gpu_.wait().IgnoreError();
  for (const Allocation& allocation : allocations_) gpu_.driver().mem_free(allocation.start);
}

// Straight from the driver, since the allocator rounds sizes up.
absl::StatusOr<cuda::Address> GuardedMemory::allocate(int64_t bytes) {
  constexpr std::string_view kDoing = "allocating a guarded buffer";
  const int64_t total = bytes + 2 * margin_bytes_;
  if (total == 0) return 0;
  const cuda::Driver& driver = gpu_.driver();
  cuda::Address start = 0;
  WEFT_RETURN_IF_ERROR(driver.check(driver.mem_alloc(&start, total), kDoing));
  allocations_.push_back({start, bytes});
  WEFT_RETURN_IF_ERROR(driver.check(driver.fill(start, kPoison, total, gpu_.stream()), kDoing));
  return start + margin_bytes_;
}

absl::Status GuardedMemory::check_margins() const {
  for (const auto [start, bytes] : allocations_) {
    for (const cuda::Address margin : {start, start + margin_bytes_ + bytes}) {
      WEFT_ASSIGN_OR_RETURN(const std::vector<std::byte> found, read(margin, margin_bytes_));
      if (std::ranges::count(found, std::byte{kPoison}) == margin_bytes_) continue;
      return absl::InternalError(absl::StrCat("the program wrote ",
                                              margin == start ? "before" : "past the end of",
                                              " a buffer of ", bytes, " bytes"));
    }
  }
  return absl::OkStatus();
}

absl::StatusOr<std::vector<std::byte>> GuardedMemory::read(cuda::Address address,
                                                           int64_t bytes) const {
  std::vector<std::byte> contents(bytes);
  WEFT_RETURN_IF_ERROR(gpu_.read(contents, address));
  return contents;
}

}  // namespace weft::gpu
