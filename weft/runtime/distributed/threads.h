// Ranks as threads of one process.

#pragma once

#include "absl/functional/function_ref.h"
#include "absl/status/status.h"

#include "weft/runtime/distributed/communicator.h"

namespace weft {

class ThreadTeam;
using RankWork = absl::FunctionRef<absl::Status(Communicator&)>;

// A team serves one call at a time, and must live as long as the process.
std::shared_ptr<ThreadTeam> make_thread_team(int size);
absl::Status run_on_team(ThreadTeam& team, RankWork work);

// For a rank that has no others.
std::unique_ptr<Transport> make_lone_transport();

// Null, and zero, outside of a team's work.
Communicator* communicator_of_thread();
int device_of_thread();

}  // namespace weft
