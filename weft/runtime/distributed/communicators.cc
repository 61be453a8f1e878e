#include "weft/runtime/distributed/communicators.h"

#include "weft/runtime/base/status.h"
#include "weft/runtime/base/thread_pool.h"
#include "weft/runtime/distributed/mpi.h"

namespace weft {

absl::StatusOr<Communicator*> Communicators::current(const Options& options) {
  Communicator* communicator = communicator_of_thread();
  if (communicator == nullptr) {
    WEFT_ASSIGN_OR_RETURN(communicator, communicator_of_process(options.rank_timeout));
  }
  communicator->transport_->timeout_seconds = options.rank_timeout;
  return communicator;
}

absl::Status Communicators::run_on_threads(int count, RankWork work) {
  if (count < 1 || count > kMaxThreads) {
    return invalid("a process can have from 1 to ", kMaxThreads, " devices, not ", count);
  }
  const std::pair key(fork_depth(), count);
  std::unique_lock lock(mutex_);
  auto team = idle_teams_.extract(key);
  if (team.empty()) team = idle_teams_.extract(idle_teams_.emplace(key, make_thread_team(count)));
  lock.unlock();
  absl::Status status = run_on_team(*team.mapped(), work);
  lock.lock();
  idle_teams_.insert(std::move(team));
  return status;
}

}  // namespace weft
