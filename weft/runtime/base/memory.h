#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace weft {

// A cache line, and the widest vector.
inline constexpr int64_t kAlignment = 64;

constexpr int64_t round_up(int64_t n, int64_t unit) { return (n + unit - 1) / unit * unit; }

struct FreeBlock {
  int64_t bytes;
  std::shared_ptr<std::byte> mapping = {};  // Of a file, if the block is a part of one.
  void operator()(std::byte* memory) const;
};
using HostBlock = std::unique_ptr<std::byte, FreeBlock>;

// Uninitialised, aligned memory. Fails, rather than letting the kernel kill the process later, when
// what weft holds would exceed memory_limit().
absl::StatusOr<HostBlock> allocate_block(int64_t bytes);
absl::StatusOr<std::shared_ptr<std::byte>> allocate_memory(int64_t bytes);

// Memory that is filled with NaNs and ends at a page which may not be touched.
absl::StatusOr<std::shared_ptr<std::byte>> allocate_guarded_memory(int64_t bytes);

// The machine's memory and swap, or its control group's limit if that is lower.
int64_t memory_limit();

// "1.5 GB", "12 kB", "7 B".
std::string format_bytes(int64_t bytes);

}  // namespace weft
