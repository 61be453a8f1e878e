// The collectives, as exchanges. Each rank reduces its own share of the elements, taking the ranks
// in order, so the bits of a sum depend on neither the transport nor the buckets.

#ifndef WEFT_RUNTIME_DISTRIBUTED_ALGORITHMS_H_
#define WEFT_RUNTIME_DISTRIBUTED_ALGORITHMS_H_

#include "absl/functional/function_ref.h"

#include "weft/runtime/distributed/transport.h"
#include "weft/runtime/program.h"

namespace weft {

// A collective on tensors in memory. A result of all_reduce or broadcast may be its own input.
struct CollectiveCall {
  Collective collective;
  std::span<const ArrayType> types;  // Of the inputs.
  void* const* inputs;
  void* const* results;
  bool is_counted = true;  // By collectives_run().

  Greeting greeting() const;
};

// The rest is left to the compiler, since NCCL lacks it or loses NaNs in it.
bool can_reduce(Collective::Reduction reduction, DType dtype);

// Whether there is a collective or await step among these, at any depth.
bool communicates(std::span<const Step> steps);
// Whether a collective or await step of a stored program makes sense, and fits its buffers.
bool is_well_formed(const Step& step, const Program& program);

// Keeps its memory from one operation to the next.
class Algorithms {
 public:
  explicit Algorithms(Transport& transport)
      : transport_(transport), sends_(transport.size), receives_(transport.size) {}

  absl::Status run(const CollectiveCall& operation);

 private:
  // A share is one rank's part of one tensor.
  using Shares = absl::FunctionRef<std::span<std::byte>(size_t tensor, int rank)>;

  // Sends each rank its share of `inputs`, and combines all ranks' versions of this one's.
  absl::Status reduce(const CollectiveCall& operation, Shares inputs, Shares results);
  absl::Status scatter(const CollectiveCall& operation, Shares inputs, Shares results);
  // Sends this rank's share to all, and receives the others'.
  absl::Status gather(const CollectiveCall& operation, Shares shares, bool is_first);
  absl::Status exchange(const CollectiveCall& operation, Shares sends, Shares receives,
                        bool is_first);

  Transport& transport_;
  std::vector<Message> sends_, receives_;
  std::vector<int64_t> offsets_;
  Array staging_;
};

}  // namespace weft

#endif  // WEFT_RUNTIME_DISTRIBUTED_ALGORITHMS_H_
