// How bytes get from one rank to another. The collectives are written once, on top of this.

#ifndef WEFT_RUNTIME_DISTRIBUTED_TRANSPORT_H_
#define WEFT_RUNTIME_DISTRIBUTED_TRANSPORT_H_

#include <atomic>
#include <memory>
#include <span>
#include <string_view>
#include <vector>

#include "absl/status/statusor.h"

#include "weft/runtime/collective.h"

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

// What goes to, or comes from, one rank. Both ends cut it into the same pieces.
using Message = std::vector<std::span<std::byte>>;

// One rank's end. One thread at a time uses it.
class Transport {
 public:
  Transport(int rank, int size) : rank(rank), size(size) {}
  virtual ~Transport() = default;

  // Sends a message to every other rank, and receives one from each. The first exchange of an
  // operation has a `greeting`.
  virtual absl::Status exchange(const Greeting* greeting, std::span<const Message> sends,
                                std::span<const Message> receives) = 0;

  // Makes the others' next exchange fail. `reason` continues "rank 2 ...".
  virtual void leave(std::string_view reason) = 0;

  const int rank, size;
  std::atomic<int> timeout_seconds = 0;  // None, if zero.
  // Otherwise the rank is computing, and its core is not to be spent on waiting.
  std::atomic<bool> is_awaited = true;
};

}  // namespace weft

#endif  // WEFT_RUNTIME_DISTRIBUTED_TRANSPORT_H_
