// One GPU's part in the collectives of a group of ranks, through NCCL.

#pragma once

#include <span>

#include "weft/runtime/distributed/communicator.h"
#include "weft/runtime/gpu/gpu.h"
#include "weft/runtime/gpu/nccl_api.h"
#include "weft/runtime/gpu/watchdog.h"
#include "weft/runtime/program/program.h"

namespace weft::gpu {

// It lives as long as the process, and every use needs the GPU's turn.
class Clique {
 public:
  // The first time, this waits for the other ranks.
  static absl::StatusOr<Clique*> of(Gpu& gpu, Communicator& ranks);

  int rank() const { return ranks_.rank(); }
  bool is_alone() const { return ranks_.size() == 1; }

  // Begins a call of a program, once every rank has come to the same one. NCCL lets ranks replay
  // only graphs that they recorded together, so each names the call at which it began to keep its
  // own. If they all name the same, this is true. If not, all start again from this call.
  absl::StatusOr<bool> begin_call(const Collective& first, int64_t& graphs_since,
                                  int timeout_seconds);
  // Waits, on the host, for every rank.
  absl::Status meet();

  // A failure is for good, and for every GPU of this process that might wait for this one.
  absl::Status end_call(absl::Status outcome);

  // `slots` are those of the step.
  absl::Status enqueue(const Step::Communicate& step, std::span<const cuda::Address> slots,
                       cuda::Stream* stream) const;

 private:
  friend class Overlap;

  Clique(Gpu& gpu, Communicator& ranks) : gpu_(gpu), ranks_(ranks) {}
  absl::Status connect();
  nccl::Result enqueue(const Collective& collective, const ArrayType& type, const void* input,
                       void* result, cuda::Stream* stream) const;

  Gpu& gpu_;
  Communicator& ranks_;
  int64_t calls_ = 0;
  // A rank that is alone has none of the rest.
  const nccl::Library* nccl_ = nullptr;
  nccl::Group* group_ = nullptr;
  Watchdog* watchdog_ = nullptr;
  cuda::Stream* side_stream_ = nullptr;
};

// Runs collectives on a second stream, beside the work that follows them on `stream`.
class Overlap {
 public:
  Overlap(const Clique* clique, cuda::Stream* stream) : clique_(clique), stream_(stream) {}

  absl::Status enqueue(const Step::Communicate& step, std::span<const cuda::Address> slots);
  // Later work on the stream waits for all but the latest. A graph must end with none in flight.
  absl::Status await(size_t in_flight = 0);

 private:
  absl::StatusOr<cuda::Owned<cuda::Event>> mark(cuda::Stream* stream) const;
  absl::Status follow(const cuda::Owned<cuda::Event>& event, cuda::Stream* stream) const;

  const Clique* clique_;
  cuda::Stream* stream_;
  std::vector<cuda::Owned<cuda::Event>> in_flight_;
};

}  // namespace weft::gpu
