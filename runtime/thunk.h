// The thunk interpreter: each step of a program as an object that executes itself.

#ifndef WEFT_RUNTIME_THUNK_H_
#define WEFT_RUNTIME_THUNK_H_

#include <cstddef>
#include <memory>
#include <vector>

#include "absl/status/statusor.h"

#include "weft/runtime/object_code.h"
#include "weft/runtime/program.h"
#include "weft/runtime/thread_pool.h"

namespace weft {

class Communicator;
class Thunk;
struct StepTimes;

// Runs the tasks in [begin, end). `scratch` is this thread's alone.
using KernelFunction = void(void* const* slots, int64_t begin, int64_t end, std::byte* scratch);

// The state of one call of a program.
struct Call {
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
  bool as_graph = false;  // Rather than in sequence.
  bool timed = false;
};

// Checks the steps against the program's slots and `code`. `program` must outlive the thunks.
absl::StatusOr<ThunkTree> create_thunks(const Program& program, const ObjectCode& code,
                                        ThunkOptions options);

}  // namespace weft

#endif  // WEFT_RUNTIME_THUNK_H_
