#pragma once

#include <map>

#include "weft/runtime/base/fork.h"
#include "weft/runtime/distributed/threads.h"
#include "weft/runtime/options.h"

namespace weft {

// The ranks that a process takes part in: teams of its own threads, and mpirun's processes.
class Communicators {
 public:
  // That of the calling thread within run_on_threads; else that of a process which mpirun started;
  // else one of a single rank.
  absl::StatusOr<Communicator*> current(const Options& options);

  // Calls `work` on `count` threads at once, of which the caller's is rank 0. Gives the failure
  // that caused the others, if there is one. `work` must not throw.
  absl::Status run_on_threads(int count, RankWork work);

 private:
  Mutex mutex_;
  // By fork_depth() and size: their threads never end, but a child of fork lacks them.
  std::multimap<std::pair<int, int>, std::shared_ptr<ThreadTeam>> idle_teams_;
};

}  // namespace weft
