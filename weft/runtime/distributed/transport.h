// What carries out the collectives: shared memory between threads, or MPI between processes.

#pragma once

#include <atomic>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

#include "weft/runtime/base/array.h"
#include "weft/runtime/program/collective.h"

namespace weft {

// What a rank is about to do. Ranks compare theirs before any data moves.
struct Greeting {
  static Greeting farewell(std::string_view reason);

  // Fails unless `other` is about to do the same.
  absl::Status expect_same(const Greeting& other, int rank, int other_rank) const;

  int64_t fingerprint = 0;
  int64_t bytes = 0;
  Collective::Kind kind = {};
  bool has_left = false;
  char reason[238] = {};  // Why it left, ending in a zero.
};

// A collective on tensors in memory. A result of all_reduce or broadcast may be its own input.
struct CollectiveCall {
  Greeting greeting() const;

  Collective collective;
  std::span<const ArrayType> types;  // Of the inputs.
  void* const* inputs;
  void* const* results;
  bool is_counted = true;  // By collectives_run().
};

// One rank's end. One thread at a time uses it.
class Transport {
 public:
  Transport(int rank, int size) : rank(rank), size(size) {}
  virtual ~Transport() = default;

  // Compares greetings with the other ranks first.
  virtual absl::Status run(const CollectiveCall& operation) = 0;

  // Makes the others' next operation fail. `reason` continues "rank 2 ...".
  virtual void leave(std::string_view reason) = 0;

  const int rank, size;
  std::atomic<int> timeout_seconds = 0;  // None, if zero.
  // Otherwise the rank is computing, and its core is not to be spent on waiting.
  std::atomic<bool> is_awaited = true;
};

}  // namespace weft
