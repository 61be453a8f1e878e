// Ranks as threads of one process.

#ifndef WEFT_RUNTIME_DISTRIBUTED_THREADS_H_
#define WEFT_RUNTIME_DISTRIBUTED_THREADS_H_

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

namespace weft {

class Communicator;

// Each is a thread, and all of them wait for the slowest.
inline constexpr int kMaxThreadRanks = 1024;

// Calls `work` on `count` threads at once, of which the caller's is rank 0. Gives the failure that
// caused the others, if there is one. `work` must not throw.
absl::Status run_on_threads(int count, absl::FunctionRef<absl::Status(Communicator&)> work);

// Null, and zero, outside of that.
Communicator* communicator_of_thread();
int device_of_thread();

}  // namespace weft

#endif  // WEFT_RUNTIME_DISTRIBUTED_THREADS_H_
