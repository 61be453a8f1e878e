#ifndef WEFT_RUNTIME_MEMORY_H_
#define WEFT_RUNTIME_MEMORY_H_

#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>

#include "absl/status/statusor.h"

namespace weft {

// A cache line, and the widest vector.
inline constexpr int64_t kAlignment = 64;

// Uninitialised, aligned memory. Fails, rather than letting the kernel kill the process later, when
// what weft holds would exceed memory_limit().
absl::StatusOr<std::shared_ptr<std::byte>> allocate_memory(int64_t bytes);

// Memory that is filled with NaNs and ends at a page which may not be touched.
absl::StatusOr<std::shared_ptr<std::byte>> allocate_guarded_memory(int64_t bytes);

// The machine's memory and swap, or its control group's limit if that is lower.
int64_t memory_limit();

// "1.5 GB", "12 kB", "7 B".
std::string format_bytes(int64_t bytes);

}  // namespace weft

#endif  // WEFT_RUNTIME_MEMORY_H_
