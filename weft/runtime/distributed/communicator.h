// A rank is one of the threads or processes that run a program together, each on its own device.

#pragma once

#include <condition_variable>
#include <deque>
#include <mutex>
#include <optional>

#include "weft/runtime/base/thread.h"
#include "weft/runtime/distributed/transport.h"

namespace weft {

// One rank's means of running collectives. They run in the order in which they were started. After
// a failure the ranks are out of step for good, and every later call fails as well.
class Communicator {
 public:
  explicit Communicator(std::unique_ptr<Transport> transport);
  ~Communicator();

  int rank() const { return transport_->rank; }
  int size() const { return transport_->size; }

  // If it overlaps, this returns at once, and its memory must stay as it is until await().
  absl::Status start(const CollectiveCall& operation);
  // Waits for all but the latest `in_flight` operations.
  absl::Status await(size_t in_flight = 0);
  // Ends a piece of work. If that failed, the other ranks are told why, rather than left waiting.
  absl::Status finish(absl::Status outcome);

  // For the host's own needs. `purpose` tells one such operation from another.
  absl::Status run(Collective::Kind kind, const Array& input, const Array& result,
                   std::string_view purpose);
  absl::StatusOr<std::vector<std::string>> gather(const std::string& text,
                                                  std::string_view purpose);

  // How long start() and await() have kept the caller from computing.
  double seconds_waited() const { return seconds_waited_; }

  // This rank's number among those on its machine.
  int local_rank = 0;

 private:
  friend class Communicators;
  friend class ThreadTeam;

  absl::Status execute(const CollectiveCall& operation);
  bool start_worker();
  void serve();

  const std::unique_ptr<Transport> transport_;
  std::atomic<double> seconds_waited_ = 0;

  std::mutex mutex_;
  std::condition_variable changed_;
  std::deque<CollectiveCall> queue_;  // The first is running.
  absl::Status failure_;
  bool stopping_ = false;
  std::optional<Thread> worker_;  // For the operations that overlap.
};

// How many operations this process has taken part in, counted once however many threads did.
int64_t collectives_run();
// For a rank that is not alone, and runs them by other means.
void count_collectives(int64_t count);

}  // namespace weft
