#include "weft/runtime/distributed/threads.h"

#include <algorithm>
#include <map>

#include "weft/runtime/distributed/communicator.h"
#include "weft/runtime/fork.h"
#include "weft/runtime/memory.h"
#include "weft/runtime/spin.h"
#include "weft/runtime/status.h"
#include "weft/runtime/thread.h"
#include "weft/runtime/thread_pool.h"

namespace weft {
namespace {

thread_local Communicator* own_communicator = nullptr;

// With more threads than cores, the one that is waited for may need this very core.
class Waiter {
 public:
  explicit Waiter(int threads) : is_crowded_(threads > available_cores()) {}

  uint32_t for_change(const std::atomic<uint32_t>& word, uint32_t seen) const {
    const auto has_changed = [&] {
      if (is_crowded_ && word == seen) std::this_thread::yield();
      return word != seen;
    };
    if (!spin_until(has_changed, is_crowded_ ? std::chrono::microseconds(0) : kSpinTime))
      word.wait(seen);
    return word;
  }

 private:
  const bool is_crowded_;
};

// Where the threads put up what they send.
class Meeting {
 public:
  struct alignas(kAlignment) Post {
    Greeting greeting;
    std::span<const Message> sends;
  };

  explicit Meeting(int size) : posts(size), wait_(size) {}

  void reset() { arrived_ = state_ = 0; }

  // A barrier. It fails if a thread will never come.
  absl::Status wait_for_all(int rank) {
    const uint32_t before = state_;
    if (!(before & kSomeoneLeft) && ++arrived_ == posts.size()) {
      arrived_ = 0;
      state_ += kRound;
      state_.notify_all();
      return absl::OkStatus();
    }
    const uint32_t after = before & kSomeoneLeft ? before : wait_.for_change(state_, before);
    if (after / kRound != before / kRound) return absl::OkStatus();
    const std::lock_guard lock(mutex_);
    return Greeting().expect_same(farewell_, rank, first_to_leave_);
  }

  void leave(int rank, std::string_view reason) {
    const std::lock_guard lock(mutex_);
    if (state_ & kSomeoneLeft) return;
    first_to_leave_ = rank;
    farewell_ = Greeting::farewell(reason);
    state_ |= kSomeoneLeft;
    state_.notify_all();
  }

  std::vector<Post> posts;

 private:
  static constexpr uint32_t kSomeoneLeft = 1, kRound = 2;

  const Waiter wait_;
  alignas(kAlignment) std::atomic<uint32_t> arrived_ = 0;
  alignas(kAlignment) std::atomic<uint32_t> state_ = 0;
  std::mutex mutex_;
  int first_to_leave_ = 0;
  Greeting farewell_;
};

class ThreadTransport final : public Transport {
 public:
  ThreadTransport(Meeting& meeting, int rank)
      : Transport(rank, meeting.posts.size()), meeting_(meeting) {}

  absl::Status exchange(const Greeting* greeting, std::span<const Message> sends,
                        std::span<const Message> receives) override {
    if (greeting != nullptr) meeting_.posts[rank].greeting = *greeting;
    meeting_.posts[rank].sends = sends;
    WEFT_RETURN_IF_ERROR(meeting_.wait_for_all(rank));
    // If any two differ then all see a difference, so none reads from one that has returned.
    for (int other = 0; other < size && greeting != nullptr; ++other) {
      WEFT_RETURN_IF_ERROR(greeting->expect_same(meeting_.posts[other].greeting, rank, other));
    }
    for (int other = 0; other < size; ++other) {
      for (size_t i = 0; i < receives[other].size(); ++i) {
        std::ranges::copy(meeting_.posts[other].sends[rank][i], receives[other][i].begin());
      }
    }
    return meeting_.wait_for_all(rank);
  }

  void leave(std::string_view reason) override { meeting_.leave(rank, reason); }

 private:
  Meeting& meeting_;
};

}  // namespace

// Its threads stay for the next call, which in a loop is microseconds away.
class ThreadTeam {
 public:
  using Work = absl::FunctionRef<absl::Status(Communicator&)>;

  explicit ThreadTeam(int size) : wait_(size), meeting_(size), outcomes_(size) {
    for (int rank = 0; rank < size; ++rank) {
      Communicator& added = ranks_.emplace_back(std::make_unique<ThreadTransport>(meeting_, rank));
      added.local_rank = rank;
    }
  }

  absl::Status run(Work work) {
    for (; threads_ < ranks_.size(); ++threads_) {
      const absl::Status started = Thread::start_detached(
          std::bind_front(&ThreadTeam::serve, this, threads_, launches_.load()));
      if (!started.ok()) {
        return invalid("each of ", ranks_.size(), " devices needs a thread: ", started.message());
      }
    }
    meeting_.reset();
    work_ = &work;
    running_ = ranks_.size() - 1;
    ++launches_;
    launches_.notify_all();
    play(0);
    for (uint32_t left = running_; left > 0;) left = wait_.for_change(running_, left);
    // Those that were aborted only followed another.
    return *std::ranges::max_element(outcomes_, {}, [](const absl::Status& outcome) {
      return !outcome.ok() + (!outcome.ok() && !absl::IsAborted(outcome));
    });
  }

 private:
  void serve(int rank, uint32_t seen) {
    while (true) {
      seen = wait_.for_change(launches_, seen);
      play(rank);
      if (--running_ == 0) running_.notify_all();
    }
  }

  void play(int rank) {
    Communicator& own = ranks_[rank];
    own.failure_ = absl::OkStatus();
    Communicator* const outer = std::exchange(own_communicator, &own);
    outcomes_[rank] = own.finish((*work_)(own));
    own_communicator = outer;
    meeting_.leave(rank, "has ended without reaching this collective");
  }

  const Waiter wait_;
  Meeting meeting_;
  std::deque<Communicator> ranks_;
  std::vector<absl::Status> outcomes_;
  size_t threads_ = 1;
  const Work* work_ = nullptr;
  alignas(kAlignment) std::atomic<uint32_t> launches_ = 0;
  alignas(kAlignment) std::atomic<uint32_t> running_ = 0;
};

absl::Status run_on_threads(int count, absl::FunctionRef<absl::Status(Communicator&)> work) {
  if (count < 1 || count > kMaxThreadRanks) {
    return invalid("a process can have from 1 to ", kMaxThreadRanks, " devices, not ", count);
  }
  static Mutex mutex;
  std::unique_lock lock(mutex);
  // Their threads never end, but a child of fork lacks them.
  static auto& idle = *new std::multimap<std::pair<int, int>, ThreadTeam*>;
  const std::pair key(fork_depth(), count);
  auto team = idle.extract(key);
  if (team.empty()) team = idle.extract(idle.emplace(key, new ThreadTeam(count)));
  lock.unlock();
  absl::Status status = team.mapped()->run(work);
  lock.lock();
  idle.insert(std::move(team));
  return status;
}

Communicator* communicator_of_thread() { return own_communicator; }

int device_of_thread() { return own_communicator != nullptr ? own_communicator->rank() : 0; }

}  // namespace weft
