// The memory of the simulated devices. An address is a tag, the number of an allocation and an
// offset: it is no valid pointer on the host, and checking an access takes one look-up.

#pragma once

#include <string>

#include "weft/runtime/gpu/cuda_api.h"

namespace weft::gpu::sim {

inline constexpr int kPoison = 0xff;  // A NaN in every float type.

struct Allocation {
  static constexpr int kOffsetBits = 40;
  static constexpr uint64_t kMaxCount = 1 << 18;
  static constexpr uint64_t kFirstNumber = uint64_t{1} << (62 - kOffsetBits);  // The tag.

  // Unless it is below kMaxCount, the address is not a device's.
  static uint64_t index_of(cuda::Address address) {
    return (address >> kOffsetBits) - kFirstNumber;
  }
  static uint64_t offset_of(cuda::Address address) {
    return address % (uint64_t{1} << kOffsetBits);
  }

  std::byte* memory;  // Null if it is free.
  uint64_t bytes;
  int ordinal;
};

extern Allocation allocations[Allocation::kMaxCount];

// Where the host keeps these bytes. Null unless they lie within one allocation of this device.
inline std::byte* locate(int ordinal, cuda::Address address, uint64_t bytes) {
  const uint64_t index = Allocation::index_of(address);
  if (index >= Allocation::kMaxCount) return nullptr;
  const Allocation& allocation = allocations[index];
  const uint64_t offset = Allocation::offset_of(address);
  const bool fits = bytes <= allocation.bytes && offset <= allocation.bytes - bytes;
  return fits && allocation.ordinal == ordinal ? allocation.memory + offset : nullptr;
}

// Why they do not: "4 bytes at offset 512 of an allocation of 512".
std::string describe_stray(int ordinal, cuda::Address address, uint64_t bytes);

}  // namespace weft::gpu::sim
