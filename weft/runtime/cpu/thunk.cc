#include "weft/runtime/cpu/thunk.h"

#include <algorithm>
#include <cstring>

#include "weft/runtime/base/status.h"
#include "weft/runtime/calls/registry.h"
#include "weft/runtime/cpu/thunk_graph.h"
#include "weft/runtime/distributed/communicator.h"
#include "weft/runtime/profiler/profiler.h"

namespace weft {
namespace {

class Sequence final : public Thunk {
 public:
  explicit Sequence(std::vector<ThunkPointer> thunks) : thunks_(std::move(thunks)) {}

  bool execute(Call& call) const override {
    for (const ThunkPointer& thunk : thunks_) {
      if (!thunk->execute(call)) return false;
    }
    return true;
  }

 private:
  std::vector<ThunkPointer> thunks_;
};

class KernelThunk final : public Thunk {
 public:
  KernelThunk(KernelFunction* function, int first_slot, Step::Kernel::Tasks tasks)
      : function_(function), first_slot_(first_slot), tasks_(tasks) {}

  bool execute(Call& call) const override {
    void* const* slots = call.slots + first_slot_;
    const int64_t first = tasks_.first;
    if (tasks_.count == 1) {
      function_(slots, first, first + 1, call.scratch);
    } else {
      call.pool->run(tasks_.count, [&](int64_t begin, int64_t end, int thread) {
        function_(slots, first + begin, first + end, call.scratch + thread * call.scratch_bytes);
      });
    }
    return true;
  }

 private:
  KernelFunction* function_;
  int first_slot_;
  Step::Kernel::Tasks tasks_;
};

class CopyThunk final : public Thunk {
 public:
  CopyThunk(int first_slot, int64_t bytes) : first_slot_(first_slot), bytes_(bytes) {}

  bool execute(Call& call) const override {
    const auto* from = static_cast<const std::byte*>(call.slots[first_slot_]);
    auto* to = static_cast<std::byte*>(call.slots[first_slot_ + 1]);
    call.pool->run((bytes_ + kTaskBytes - 1) / kTaskBytes, [&](int64_t begin, int64_t end, int) {
      const int64_t offset = begin * kTaskBytes;
      std::memcpy(to + offset, from + offset, std::min(end * kTaskBytes, bytes_) - offset);
    });
    return true;
  }

 private:
  static constexpr int64_t kTaskBytes = 128 << 10;  // Ten microseconds' work.
  int first_slot_;
  int64_t bytes_;
};

class WhileThunk final : public Thunk {
 public:
  WhileThunk(int predicate_slot, std::vector<ThunkPointer> bodies)
      : predicate_slot_(predicate_slot),
        condition_(std::move(bodies[0])),
        body_(std::move(bodies[1])) {}

  bool execute(Call& call) const override {
    while (!call.is_interrupted() && condition_->execute(call)) {
      if (!*static_cast<const bool*>(call.slots[predicate_slot_])) return true;
      if (!body_->execute(call)) break;
    }
    return false;
  }

 private:
  int predicate_slot_;
  ThunkPointer condition_, body_;
};

class ConditionalThunk final : public Thunk {
 public:
  ConditionalThunk(int index_slot, std::vector<ThunkPointer> branches)
      : index_slot_(index_slot), branches_(std::move(branches)) {}

  bool execute(Call& call) const override {
    // An index that is out of range, on either side, takes the last branch.
    const size_t index = *static_cast<const uint32_t*>(call.slots[index_slot_]);
    return branches_[std::min(index, branches_.size() - 1)]->execute(call);
  }

 private:
  int index_slot_;
  std::vector<ThunkPointer> branches_;
};

class CallThunk final : public Thunk {
 public:
  CallThunk(Handler handler, int first_slot)
      : handler_(std::move(handler)), first_slot_(first_slot) {}

  bool execute(Call& call) const override {
    if (call.is_interrupted()) return false;
    call.status = handler_.run({.buffers = call.slots + first_slot_, .pool = call.pool});
    return call.status.ok();
  }

 private:
  Handler handler_;
  int first_slot_;
};

class CollectiveThunk final : public Thunk {
 public:
  explicit CollectiveThunk(const Step& step) : step_(step) {}

  bool execute(Call& call) const override {
    if (call.is_interrupted()) return false;
    void* const* slots = call.slots + step_.first_slot;
    const auto* what = step_.as<Step::Communicate>();
    call.status = what != nullptr ? call.communicator->start({what->collective, what->types, slots,
                                                              slots + step_.read_slots})
                                  : call.communicator->await(step_.as<Step::Await>()->in_flight);
    return call.status.ok();
  }

 private:
  const Step& step_;
};

class TimedThunk final : public Thunk {
 public:
  TimedThunk(ThunkPointer thunk, size_t number) : thunk_(std::move(thunk)), number_(number) {}

  bool execute(Call& call) const override {
    const int64_t start = profiler::now();
    const bool goes_on = thunk_->execute(call);
    call.times[number_].add(start, profiler::now());
    return goes_on;
  }

 private:
  ThunkPointer thunk_;
  size_t number_;
};

class ThunkFactory {
 public:
  ThunkFactory(const Program& program, const ObjectCode& code, ThunkOptions options)
      : program_(program), code_(code), options_(options) {}

  absl::StatusOr<ThunkTree> create_all() {
    WEFT_ASSIGN_OR_RETURN(ThunkPointer root, create(program_.steps));
    return ThunkTree{std::move(root), std::move(by_step_)};
  }

 private:
  absl::StatusOr<ThunkPointer> create(const std::vector<Step>& steps) {
    std::vector<ThunkPointer> thunks;
    for (const Step& step : steps) {
      const size_t number = by_step_.size();
      by_step_.emplace_back();
      WEFT_ASSIGN_OR_RETURN(ThunkPointer thunk, create(step));
      if (options_.timed && step.bodies.empty()) {
        thunk = std::make_unique<TimedThunk>(std::move(thunk), number);
      }
      by_step_[number] = thunks.emplace_back(std::move(thunk)).get();
    }
    if (thunks.size() == 1) return std::move(thunks[0]);
    if (options_.as_graph) return make_thunk_graph(program_, steps, std::move(thunks));
    return std::make_unique<Sequence>(std::move(thunks));
  }

  absl::StatusOr<ThunkPointer> create(const Step& step) {
    std::vector<ThunkPointer> bodies;
    for (const std::vector<Step>& steps : step.bodies) {
      WEFT_ASSIGN_OR_RETURN(bodies.emplace_back(), create(steps));
    }
    const int slot = step.first_slot;
    if (const auto* kernel = step.as<Step::Kernel>()) {
      WEFT_ASSIGN_OR_RETURN(void* function, code_.find(kernel->symbol));
      return std::make_unique<KernelThunk>(reinterpret_cast<KernelFunction*>(function), slot,
                                           tasks_of(*kernel));
    }
    if (step.as<Step::Call>()) {
      WEFT_ASSIGN_OR_RETURN(Handler handler, bind_on_host(step));
      return std::make_unique<CallThunk>(std::move(handler), slot);
    }
    if (step.as<Step::Copy>()) {
      return std::make_unique<CopyThunk>(slot, program_.buffers[program_.slots[slot]].bytes);
    }
    if (step.as<Step::Loop>()) return std::make_unique<WhileThunk>(slot, std::move(bodies));
    if (step.as<Step::Conditional>()) {
      return std::make_unique<ConditionalThunk>(slot, std::move(bodies));
    }
    return std::make_unique<CollectiveThunk>(step);
  }

  Step::Kernel::Tasks tasks_of(const Step::Kernel& kernel) const {
    const auto& choices = kernel.tasks_by_threads;
    if (choices.empty()) return {.first = 0, .count = kernel.tasks};
    return choices[std::min<size_t>(options_.threads, choices.size()) - 1];
  }

  const Program& program_;
  const ObjectCode& code_;
  const ThunkOptions options_;
  std::vector<const Thunk*> by_step_;
};

}  // namespace

absl::StatusOr<ThunkTree> create_thunks(const Program& program, const ObjectCode& code,
                                        ThunkOptions options) {
  return ThunkFactory(program, code, options).create_all();
}

}  // namespace weft
