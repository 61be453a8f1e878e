// The thunk interpreter: each step of a program as an object that executes itself.

#pragma once

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"

#include "weft/runtime/base/thread_pool.h"
#include "weft/runtime/cpu/object_code.h"
#include "weft/runtime/program/program.h"

namespace weft {

class Communicator;
class Thunk;
struct StepTimes;

// Runs the tasks in [begin, end). `scratch` is this thread's alone.
using KernelFunction = void(void* const* slots, int64_t begin, int64_t end, std::byte* scratch);

// Just before each thread's scratch memory lies the address of the call's interrupt flag.
inline const std::atomic<bool>*& interrupt_flag_of(std::byte* scratch) {
  return reinterpret_cast<const std::atomic<bool>**>(scratch)[-1];
}

// The state of one call of a program.
struct Call {
  // An interrupted loop leaves wrong values, which no effect may see.
  bool is_interrupted() const {
    return interrupt_flag_of(scratch)->load(std::memory_order_relaxed);
  }

  void* const* slots;
  std::byte* scratch;
  int64_t scratch_bytes;  // From one thread's to the next one's.
  ThreadPool* pool;
  const Thunk* const* thunks;  // By the number of their step.
  StepTimes* times;            // Likewise, for thunks that are timed.
  absl::Status status;
  Communicator* communicator;  // Null unless the program has collectives.
};

class Thunk {
 public:
  virtual ~Thunk() = default;
  // False ends the call, whose status then says why.
  virtual bool execute(Call& call) const = 0;
};

using ThunkPointer = std::unique_ptr<Thunk>;

struct ThunkTree {
  ThunkPointer root;
  std::vector<const Thunk*> by_step;  // Steps are numbered in order, each before its bodies.
};

struct ThunkOptions {
  int threads = 1;
  bool as_graph = false;  // Rather than in sequence.
  bool timed = false;
};

// `program` must be well formed, and outlive the thunks.
absl::StatusOr<ThunkTree> create_thunks(const Program& program, const ObjectCode& code,
                                        ThunkOptions options);

}  // namespace weft
