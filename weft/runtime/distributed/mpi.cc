#include "weft/runtime/distributed/mpi.h"

#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <future>
#include <mutex>
#include <optional>
#include <set>

#include "absl/strings/numbers.h"
#include "absl/strings/str_join.h"

#include "weft/runtime/base/fork.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/base/thread.h"
#include "weft/runtime/base/thread_pool.h"
#include "weft/runtime/distributed/mpi_library.h"
#include "weft/runtime/distributed/threads.h"

namespace weft {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

// For the calls that wait for every rank, and cannot be told to give up. Zero seconds are no limit.
// `call` returns a status, or a value or status.
template <typename Call>
std::invoke_result_t<Call> call_within(int seconds, const char* event, Call call) {
  const auto task = std::make_shared<std::packaged_task<std::invoke_result_t<Call>()>>(call);
  auto result = task->get_future();
  WEFT_RETURN_IF_ERROR(Thread::start_detached([task] { (*task)(); }));
  if (seconds > 0 &&
      result.wait_for(std::chrono::seconds(seconds)) == std::future_status::timeout) {
    return absl::DeadlineExceededError(
        absl::StrCat("not every rank has ", event, " within --rank_timeout=", seconds, " seconds"));
  }
  return result.get();
}

class MpiTransport final : public Transport {
 public:
  explicit MpiTransport(const Mpi& mpi)
      : Transport(mpi.rank, mpi.size), mpi_(mpi), greetings_(size), answers_(size) {}

  absl::Status run(const CollectiveCall& operation) override {
    absl::Status status = meet(operation.greeting(), timeout_seconds);
    if (status.ok()) status = move_data(operation);
    is_broken_ = !status.ok();
    return status;
  }

  void leave(std::string_view reason) override {
    if (is_broken_.exchange(true)) return;
    greetings_[rank] = Greeting::farewell(reason);
    if (greet_all(mpi_.Isend).ok()) wait(Tag::greeting, 1).IgnoreError();
  }

  // MPI_Finalize would wait for ever for a rank that is itself waiting in a collective.
  void end_process(int exit_status) {
    if (getpid() != process_) return;  // A child that was forked is no rank.
    int is_finalized = 0;
    mpi_.Finalized(&is_finalized);
    if (is_finalized || is_broken_) return;
    if (exit_status != 0) return leave(absl::StrCat("has exited with status ", exit_status));
    if (!mpi_.is_ours) return;
    const absl::Status status = finalize();
    if (!absl::IsDeadlineExceeded(status)) return;
    std::fprintf(stderr, "weft: %s\n", std::string(status.message()).c_str());
    std::fflush(nullptr);
    std::_Exit(EXIT_FAILURE);  // mpirun then ends the ranks that did not answer.
  }

  bool roll_call(int seconds) {
    const Clock::time_point deadline = Clock::now() + std::chrono::seconds(seconds);
    std::unique_lock lock(mutex_);
    if (is_broken_) return false;
    std::vector<MPI_Request> requests;
    const auto post_byte = [&](auto call, std::byte& byte, int other) {
      return call(&byte, 1, mpi_.types.at(u8), other, static_cast<int>(Tag::roll_call), mpi_.world,
                  &requests.emplace_back()) == MPI_SUCCESS;
    };
    for (int other = 0; other < size; ++other) {
      if (other == rank) continue;
      if (!post_byte(mpi_.Irecv, answers_[other], other)) return false;
      if (!post_byte(mpi_.Isend, answers_[rank], other)) return false;
    }
    while (!is_broken_) {
      int all_done = 0;
      const int code =
          mpi_.Testall(requests.size(), requests.data(), &all_done, MPI_STATUSES_IGNORE);
      if (code != MPI_SUCCESS) return false;
      if (all_done || Clock::now() > deadline) return all_done;
      lock.unlock();
      std::this_thread::sleep_for(1ms);
      lock.lock();
    }
    return false;
  }

 private:
  enum class Tag : uint8_t { greeting, data, roll_call };

  absl::Status finalize() {
    is_awaited = false;
    WEFT_RETURN_IF_ERROR(
        meet(Greeting::farewell("has ended without reaching this collective"), timeout_seconds));
    const std::lock_guard lock(mutex_);
    is_broken_ = true;
    return call_within(timeout_seconds, "ended", [this] { return mpi_.check(mpi_.Finalize()); });
  }

  absl::Status move_data(const CollectiveCall& operation) {
    for (size_t i = 0; i < operation.types.size(); ++i) {
      const std::lock_guard lock(mutex_);
      WEFT_RETURN_IF_ERROR(mpi_.post(operation, i, requests_));
    }
    peers_.assign(requests_.size(), rank);
    const absl::Status status = wait(Tag::data, timeout_seconds);
    if (!absl::IsDeadlineExceeded(status)) return status;
    // MPI does not say which rank holds up a collective. The others give up at about the same time.
    constexpr int kGraceSeconds = 2;
    requests_.clear();
    peers_.clear();
    const absl::Status greeted = meet(Greeting::farewell("has waited too long"), kGraceSeconds);
    return absl::IsDeadlineExceeded(greeted) ? greeted : status;
  }

  // MPI would take collectives that do not match, and give wrong results.
  absl::Status meet(const Greeting& greeting, int seconds) {
    greetings_[rank] = greeting;
    WEFT_RETURN_IF_ERROR(greet_all(mpi_.Irecv));
    WEFT_RETURN_IF_ERROR(greet_all(mpi_.Isend));
    WEFT_RETURN_IF_ERROR(wait(Tag::greeting, seconds));
    for (int other = 0; other < size; ++other) {
      WEFT_RETURN_IF_ERROR(greeting.expect_same(greetings_[other], rank, other));
    }
    return absl::OkStatus();
  }

  template <typename Call>
  absl::Status greet_all(Call call) {
    for (int other = 0; other < size; ++other) {
      Greeting& greeting = greetings_[std::is_same_v<Call, decltype(mpi_.Isend)> ? rank : other];
      if (other == rank) continue;
      const std::lock_guard lock(mutex_);
      peers_.push_back(other);
      WEFT_RETURN_IF_ERROR(
          mpi_.check(call(&greeting, sizeof greeting, mpi_.types.at(u8), other,
                          static_cast<int>(Tag::greeting), mpi_.world, &requests_.emplace_back())));
    }
    return absl::OkStatus();
  }

  // MPI moves data only while it is called, and its own waits spin and never give up.
  absl::Status wait(Tag tag, int seconds) {
    const Clock::time_point start = Clock::now();
    // A greeting comes when the other rank has computed enough. Data is on its way already.
    const Clock::duration patience = tag == Tag::data ? 100ms : 1ms;
    std::vector<int> done(requests_.size());
    for (size_t left = requests_.size(); left > 0;) {
      int count = 0;
      {
        const std::lock_guard lock(mutex_);
        WEFT_RETURN_IF_ERROR(mpi_.check(mpi_.Testsome(requests_.size(), requests_.data(), &count,
                                                      done.data(), MPI_STATUSES_IGNORE)));
      }
      for (int i = 0; i < count; ++i, --left) peers_[done[i]] = rank;
      if (count > 0) continue;
      const Clock::duration waited = Clock::now() - start;
      if (seconds > 0 && waited > std::chrono::seconds(seconds)) return timed_out();
      if (waited < patience && (is_awaited || tag == Tag::data)) {
        std::this_thread::yield();
      } else {
        std::this_thread::sleep_for(is_awaited ? 20us : 500us);
      }
    }
    requests_.clear();
    peers_.clear();
    return absl::OkStatus();
  }

  absl::Status timed_out() const {
    std::set<int> silent(peers_.begin(), peers_.end());
    silent.erase(rank);
    const char* const who = silent.empty()      ? "another rank"
                            : silent.size() > 1 ? "ranks "
                                                : "rank ";
    return absl::DeadlineExceededError(
        absl::StrCat("rank ", rank, " stops because ", who, absl::StrJoin(silent, ", "),
                     " did not answer within --rank_timeout=", timeout_seconds.load(), " seconds"));
  }

  const Mpi mpi_;
  const pid_t process_ = getpid();
  std::mutex mutex_;  // Around calls of MPI, since a roll call may come from another thread.
  std::vector<Greeting> greetings_;
  std::vector<std::byte> answers_;  // To a roll call. Only their arrival matters.
  std::vector<MPI_Request> requests_;
  std::vector<int> peers_;  // Of each request; this rank's own number once it is done.
  // MPI is not called again then, since its requests may point to memory that is gone.
  std::atomic<bool> is_broken_ = false;
};

std::atomic<MpiTransport*> joined_transport = nullptr;

// A core that several ranks may run on counts for each as its fraction.
absl::Status share_the_machine(Communicator& communicator) {
  struct Place {
    char host[256];
    cpu_set_t cores;
  } own{};
  gethostname(own.host, sizeof own.host - 1);
  sched_getaffinity(0, sizeof own.cores, &own.cores);
  std::vector<Place> places(communicator.size());
  WEFT_RETURN_IF_ERROR(communicator.run(
      Collective::Kind::all_gather, Array::borrow({u8, {sizeof own}}, &own),
      Array::borrow({u8, {communicator.size(), sizeof own}}, places.data()), "places"));
  const auto is_near = [&](const Place& place) { return std::strcmp(place.host, own.host) == 0; };
  communicator.local_rank =
      std::count_if(places.begin(), places.begin() + communicator.rank(), is_near);
  double cores = 0;
  for (int core = 0; core < CPU_SETSIZE; ++core) {
    if (!CPU_ISSET(core, &own.cores)) continue;
    cores += 1.0 / std::ranges::count_if(places, [&](const Place& place) {
               return is_near(place) && CPU_ISSET(core, &place.cores);
             });
  }
  limit_cores(std::max<int>(cores + 1e-6, 1));
  return absl::OkStatus();
}

char termination_notice[128];

// Without this, the ranks that mpirun ends would go in silence.
void explain_termination(int rank) {
  std::snprintf(
      termination_notice, sizeof termination_notice,
      "weft: rank %d got SIGTERM, which mpirun sends if it is interrupted or another rank "
      "has ended\n",
      rank);
  struct sigaction before{}, action{};
  action.sa_handler = [](int signal) {
    announce_termination();
    std::raise(signal);
  };
  action.sa_flags = SA_RESETHAND;
  sigaction(SIGTERM, nullptr, &before);
  if (before.sa_handler == SIG_DFL) sigaction(SIGTERM, &action, nullptr);
}

int number_in(const char* variable) {
  const char* text = std::getenv(variable);
  int number = 0;
  return text != nullptr && absl::SimpleAtoi(text, &number) ? number : 0;
}

// Of the process that joined other ranks, if one did.
std::optional<int> fork_depth_of_rank;

absl::StatusOr<Communicator*> join(int timeout_seconds) {
  const bool is_one_of_several =
      number_in("OMPI_COMM_WORLD_SIZE") > 1 ||
      (std::getenv("PMIX_RANK") != nullptr && number_in("SLURM_STEP_NUM_TASKS") > 1);
  if (!is_one_of_several) {
    if (number_in("PMI_SIZE") > 1) {
      return invalid("these ranks were started by another MPI's launcher; use Open MPI's mpirun");
    }
    return new Communicator(make_lone_transport());
  }
  WEFT_ASSIGN_OR_RETURN(const Mpi mpi, call_within(timeout_seconds, "joined", Mpi::start));
  auto transport = std::make_unique<MpiTransport>(mpi);
  transport->timeout_seconds = timeout_seconds;
  joined_transport = transport.get();
  explain_termination(transport->rank);
  const auto end_process = [](int status, void* own) {
    if (fork_depth() == fork_depth_of_rank) static_cast<MpiTransport*>(own)->end_process(status);
  };
  fork_depth_of_rank = fork_depth();
  on_exit(end_process, transport.get());
  auto* communicator = new Communicator(std::move(transport));
  WEFT_RETURN_IF_ERROR(share_the_machine(*communicator));
  return communicator;
}

}  // namespace

absl::StatusOr<Communicator*> communicator_of_process(int timeout_seconds) {
  static const auto& joined = *new absl::StatusOr<Communicator*>(join(timeout_seconds));
  if (fork_depth_of_rank && fork_depth_of_rank != fork_depth()) {
    return invalid("a child of fork cannot take the place of its parent among mpirun's ranks");
  }
  return joined;
}

bool roll_call(int seconds) {
  MpiTransport* const transport = joined_transport;
  return transport == nullptr || transport->roll_call(seconds);
}

void announce_termination() {
  std::ignore = write(STDERR_FILENO, termination_notice, std::strlen(termination_notice));
}

}  // namespace weft
