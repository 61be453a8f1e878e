// The limits of `ulimit -v` and `ulimit -d`.

#pragma once

#include <cstdint>

#include "absl/status/status.h"

namespace weft {

// Fails if the process may not map this much more. It is for work that could not survive a failed
// allocation, as LLVM's cannot, to ask beforehand. `purpose` follows "for" in the message.
absl::Status require_address_space(int64_t bytes, const char* purpose);

// Frees the blocks that memory.cc keeps for reuse.
void release_idle_memory();

}  // namespace weft
