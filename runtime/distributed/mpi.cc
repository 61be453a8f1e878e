#include "weft/runtime/distributed/mpi.h"

#define OMPI_SKIP_MPICXX
#include <dlfcn.h>
#include <mpi.h>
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

#include "weft/runtime/distributed/communicator.h"
#include "weft/runtime/fork.h"
#include "weft/runtime/status.h"
#include "weft/runtime/thread.h"
#include "weft/runtime/thread_pool.h"

namespace weft {
namespace {

using namespace std::chrono_literals;
using Clock = std::chrono::steady_clock;

constexpr char kLibrary[] = "libmpi.so.40";  // Open MPI 3 to 5.

// clang-format off
#define WEFT_MPI_FUNCTIONS(X)                                                                   \
  X(Comm_dup) X(Comm_rank) X(Comm_set_errhandler) X(Comm_size) X(Error_string) X(Finalize)      \
  X(Finalized) X(Init_thread) X(Initialized) X(Irecv) X(Isend) X(Testall) X(Testsome)           \
  X(Type_commit) X(Type_create_hindexed) X(Type_free)
// clang-format on

struct Mpi {
  static absl::StatusOr<Mpi> load() {
    void* library = dlopen(kLibrary, RTLD_NOW | RTLD_GLOBAL);  // Its plug-ins look for its symbols.
    if (library == nullptr) return invalid("cannot load Open MPI: ", dlerror());
    Mpi mpi;
    absl::Status status;
    const auto find = [&]<typename T>(T& pointer, const char* name) {
      // A program that links MPI itself has its own copies of the objects.
      pointer = reinterpret_cast<T>(dlsym(RTLD_DEFAULT, name));
      if (pointer == nullptr) status = invalid(kLibrary, " lacks ", name);
    };
#define WEFT_FIND(name) find(mpi.name, "MPI_" #name);
    WEFT_MPI_FUNCTIONS(WEFT_FIND)
    find(mpi.world, "ompi_mpi_comm_world");
    find(mpi.byte, "ompi_mpi_byte");
    find(mpi.errors_return, "ompi_mpi_errors_return");
    WEFT_RETURN_IF_ERROR(status);
    return mpi;
  }

  absl::Status check(int code) const {
    if (code == MPI_SUCCESS) return absl::OkStatus();
    char text[MPI_MAX_ERROR_STRING] = {};
    int length = 0;
    Error_string(code, text, &length);
    return absl::UnavailableError(absl::StrCat("MPI failed: ", text));
  }

#define WEFT_DECLARE(name) decltype(&MPI_##name) name = nullptr;
  WEFT_MPI_FUNCTIONS(WEFT_DECLARE)
  MPI_Comm world = nullptr;
  MPI_Datatype byte = nullptr;
  MPI_Errhandler errors_return = nullptr;
  bool is_ours = false;  // Whether weft initialised it, rather than the program.
};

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
  MpiTransport(const Mpi& mpi, int rank, int size)
      : Transport(rank, size), mpi_(mpi), greetings_(size), answers_(size) {}

  absl::Status exchange(const Greeting* greeting, std::span<const Message> sends,
                        std::span<const Message> receives) override {
    absl::Status status = greeting != nullptr ? meet(*greeting) : absl::OkStatus();
    if (status.ok()) {
      for (int step = 1; step < size; ++step) {  // No two ranks start with the same one.
        const int from = (rank + size - step) % size, to = (rank + step) % size;
        status.Update(post(mpi_.Irecv, receives[from], from, Tag::data));
        status.Update(post(mpi_.Isend, sends[to], to, Tag::data));
      }
    }
    if (status.ok()) status = wait(Tag::data, timeout_seconds);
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
      return call(&byte, 1, mpi_.byte, other, static_cast<int>(Tag::roll_call), mpi_.world,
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
    WEFT_RETURN_IF_ERROR(meet(Greeting::farewell("has ended without reaching this collective")));
    const std::lock_guard lock(mutex_);
    is_broken_ = true;
    return call_within(timeout_seconds, "ended", [this] { return mpi_.check(mpi_.Finalize()); });
  }

  absl::Status meet(const Greeting& greeting) {
    greetings_[rank] = greeting;
    WEFT_RETURN_IF_ERROR(greet_all(mpi_.Irecv));
    WEFT_RETURN_IF_ERROR(greet_all(mpi_.Isend));
    WEFT_RETURN_IF_ERROR(wait(Tag::greeting, timeout_seconds));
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
      WEFT_RETURN_IF_ERROR(
          post(call, {std::as_writable_bytes(std::span(&greeting, 1))}, other, Tag::greeting));
    }
    return absl::OkStatus();
  }

  // A large piece goes alone, which on one machine takes a single copy and no help from its sender.
  // The small ones go together.
  template <typename Call>
  absl::Status post(Call call, const Message& message, int other, Tag tag) {
    constexpr size_t kLargeBytes = 64 << 10, kMaxBytes = 1 << 30;  // MPI counts in ints.
    const std::lock_guard lock(mutex_);
    const auto post_one = [&](std::byte* start, int count, MPI_Datatype type) {
      peers_.push_back(other);
      return mpi_.check(call(start, count, type, other, static_cast<int>(tag), mpi_.world,
                             &requests_.emplace_back()));
    };
    std::vector<int> lengths;
    std::vector<MPI_Aint> addresses;
    for (const std::span<std::byte> piece : message) {
      if (piece.size() < kLargeBytes && message.size() > 1) {
        lengths.push_back(piece.size());
        addresses.push_back(reinterpret_cast<MPI_Aint>(piece.data()));
        continue;
      }
      for (size_t at = 0; at < piece.size(); at += kMaxBytes) {
        WEFT_RETURN_IF_ERROR(
            post_one(&piece[at], std::min(kMaxBytes, piece.size() - at), mpi_.byte));
      }
    }
    if (lengths.empty()) return absl::OkStatus();
    MPI_Datatype type = nullptr;
    WEFT_RETURN_IF_ERROR(mpi_.check(mpi_.Type_create_hindexed(lengths.size(), lengths.data(),
                                                              addresses.data(), mpi_.byte, &type)));
    absl::Status status = mpi_.check(mpi_.Type_commit(&type));
    if (status.ok()) status = post_one(/*MPI_BOTTOM*/ nullptr, 1, type);
    mpi_.Type_free(&type);
    return status;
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
      if (seconds > 0 && waited > std::chrono::seconds(seconds)) return timed_out(seconds);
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

  absl::Status timed_out(int seconds) const {
    std::set<int> silent(peers_.begin(), peers_.end());
    silent.erase(rank);
    return absl::DeadlineExceededError(
        absl::StrCat("rank ", rank, " stops because ", silent.size() > 1 ? "ranks " : "rank ",
                     absl::StrJoin(silent, ", "), " did not answer within --rank_timeout=", seconds,
                     " seconds"));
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

class NoTransport final : public Transport {
 public:
  NoTransport() : Transport(0, 1) {}
  absl::Status exchange(const Greeting*, std::span<const Message>,
                        std::span<const Message>) override {
    return absl::OkStatus();
  }
  void leave(std::string_view) override {}
};

absl::StatusOr<std::unique_ptr<MpiTransport>> connect() {
  WEFT_ASSIGN_OR_RETURN(Mpi mpi, Mpi::load());
  int is_initialized = 0, level = 0, rank = 0, size = 0;
  mpi.Initialized(&is_initialized);
  mpi.is_ours = !is_initialized;
  if (mpi.is_ours) {
    WEFT_RETURN_IF_ERROR(
        mpi.check(mpi.Init_thread(nullptr, nullptr, MPI_THREAD_SERIALIZED, &level)));
  }
  WEFT_RETURN_IF_ERROR(mpi.check(mpi.Comm_dup(mpi.world, &mpi.world)));
  mpi.Comm_set_errhandler(mpi.world, mpi.errors_return);
  mpi.Comm_rank(mpi.world, &rank);
  mpi.Comm_size(mpi.world, &size);
  return std::make_unique<MpiTransport>(mpi, rank, size);
}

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
    return new Communicator(std::make_unique<NoTransport>());
  }
  WEFT_ASSIGN_OR_RETURN(std::unique_ptr<MpiTransport> transport,
                        call_within(timeout_seconds, "joined", connect));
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
