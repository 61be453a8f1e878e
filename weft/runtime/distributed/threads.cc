#include "weft/runtime/distributed/threads.h"

#include <algorithm>
#include <map>

#include "weft/runtime/base/element_type.h"
#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/spin.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/base/thread.h"
#include "weft/runtime/base/thread_pool.h"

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

// Where the threads put up their tensors.
class Meeting {
 public:
  struct alignas(kAlignment) Post {
    Greeting greeting;
    const CollectiveCall* operation;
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

// Reads its peers' tensors where they lie.
class ThreadTransport final : public Transport {
 public:
  ThreadTransport(std::shared_ptr<Meeting> meeting, int rank)
      : Transport(rank, meeting->posts.size()), meeting_(std::move(meeting)) {}

  absl::Status run(const CollectiveCall& operation) override {
    const Greeting greeting = operation.greeting();
    meeting_->posts[rank] = {greeting, &operation};
    WEFT_RETURN_IF_ERROR(meeting_->wait_for_all(rank));
    // If any two differ then all see a difference, so none reads from one that has returned.
    for (int other = 0; other < size; ++other) {
      WEFT_RETURN_IF_ERROR(greeting.expect_same(meeting_->posts[other].greeting, rank, other));
    }
    for (size_t i = 0; i < operation.types.size(); ++i) take_part(operation, i);
    return meeting_->wait_for_all(rank);
  }

  void leave(std::string_view reason) override { meeting_->leave(rank, reason); }

 private:
  void take_part(const CollectiveCall& operation, size_t tensor) const {
    const Collective& collective = operation.collective;
    const DType dtype = operation.types[tensor].dtype;
    const int64_t bytes = operation.types[tensor].byte_size();
    std::byte* const own = result<std::byte>(rank, tensor);
    if (collective.kind == Collective::Kind::all_gather) {
      for (int other = 0; other < size; ++other) {
        std::copy_n(input<std::byte>(other, tensor), bytes, own + other * bytes);
      }
    } else if (collective.kind == Collective::Kind::broadcast) {
      const std::byte* const root = input<std::byte>(collective.root, tensor);
      if (root != own) std::copy_n(root, bytes, own);
    } else {
      with_element_type(dtype == boolean ? u8 : dtype, [&]<typename T>(T) {
        if constexpr (std::is_floating_point_v<T>) {
          reduce<T>(operation, tensor, std::plus());
        } else if constexpr (std::is_integral_v<T> && !std::is_same_v<T, bool>) {
          if (collective.reduction == Collective::Reduction::sum) {
            return reduce<std::make_unsigned_t<T>>(operation, tensor, std::plus());
          }
          const bool is_min = collective.reduction == Collective::Reduction::min;
          reduce<T>(operation, tensor, [=](T x, T y) { return (x < y) == is_min ? x : y; });
        }
      });
    }
  }

  // Each rank reduces its own share of the elements, taking the ranks in order, so the bits of a
  // sum do not depend on the buckets. It goes block by block, since a result may be an input.
  template <typename T, typename Combine>
  void reduce(const CollectiveCall& operation, size_t tensor, Combine combine) const {
    constexpr int64_t kBlock = 4096 / sizeof(T);
    const int64_t count = operation.types[tensor].element_count();
    const int64_t begin = count * rank / size, end = count * (rank + 1) / size;
    T block[kBlock];
    for (int64_t first = begin; first < end; first += kBlock) {
      const int64_t length = std::min(kBlock, end - first);
      std::copy_n(input<T>(0, tensor) + first, length, block);
      for (int other = 1; other < size; ++other) {
        const T* const next = input<T>(other, tensor) + first;
        for (int64_t i = 0; i < length; ++i) block[i] = combine(block[i], next[i]);
      }
      if (operation.collective.kind == Collective::Kind::reduce_scatter) {
        std::copy_n(block, length, result<T>(rank, tensor) + (first - begin));
        continue;
      }
      for (int other = 0; other < size; ++other) {
        std::copy_n(block, length, result<T>(other, tensor) + first);
      }
    }
  }

  template <typename T>
  const T* input(int of_rank, size_t tensor) const {
    return static_cast<const T*>(meeting_->posts[of_rank].operation->inputs[tensor]);
  }
  template <typename T>
  T* result(int of_rank, size_t tensor) const {
    return static_cast<T*>(meeting_->posts[of_rank].operation->results[tensor]);
  }

  const std::shared_ptr<Meeting> meeting_;
};

}  // namespace

// Its threads stay for the next call, which in a loop is microseconds away.
class ThreadTeam {
 public:
  explicit ThreadTeam(int size)
      : wait_(size), meeting_(std::make_shared<Meeting>(size)), outcomes_(size) {
    for (int rank = 0; rank < size; ++rank) {
      Communicator& added = ranks_.emplace_back(std::make_unique<ThreadTransport>(meeting_, rank));
      added.local_rank = rank;
    }
  }

  absl::Status run(RankWork work) {
    for (; threads_ < ranks_.size(); ++threads_) {
      const absl::Status started = Thread::start_detached(
          std::bind_front(&ThreadTeam::serve, this, threads_, launches_.load()));
      if (!started.ok()) {
        return invalid("each of ", ranks_.size(), " devices needs a thread: ", started.message());
      }
    }
    meeting_->reset();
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
    meeting_->leave(rank, "has ended without reaching this collective");
  }

  const Waiter wait_;
  const std::shared_ptr<Meeting> meeting_;
  std::deque<Communicator> ranks_;
  std::vector<absl::Status> outcomes_;
  size_t threads_ = 1;
  const RankWork* work_ = nullptr;
  alignas(kAlignment) std::atomic<uint32_t> launches_ = 0;
  alignas(kAlignment) std::atomic<uint32_t> running_ = 0;
};

std::shared_ptr<ThreadTeam> make_thread_team(int size) {
  return std::make_shared<ThreadTeam>(size);
}

absl::Status run_on_team(ThreadTeam& team, RankWork work) { return team.run(work); }

std::unique_ptr<Transport> make_lone_transport() {
  return std::make_unique<ThreadTransport>(std::make_shared<Meeting>(1), 0);
}

Communicator* communicator_of_thread() { return own_communicator; }

int device_of_thread() { return own_communicator != nullptr ? own_communicator->rank() : 0; }

}  // namespace weft
