#include "weft/runtime/thunk.h"

#include <algorithm>
#include <cstring>

#include "weft/runtime/distributed/communicator.h"
#include "weft/runtime/plugins.h"
#include "weft/runtime/print.h"
#include "weft/runtime/profiler.h"
#include "weft/runtime/status.h"
#include "weft/runtime/thunk_graph.h"

namespace weft {
namespace {

// The tensors in a step's slots from `first` on, whose types are the last of the step's.
std::vector<Array> shown_by(const Step& step, int first, const Call& call) {
  std::vector<Array> arrays;
  for (int i = first; i < step.read_slots; ++i) {
    arrays.push_back(
        Array::borrow(step.types.end()[i - step.read_slots], call.slots[step.first_slot + i]));
  }
  return arrays;
}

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
  KernelThunk(KernelFunction* function, const Step& step)
      : function_(function), first_slot_(step.first_slot), tasks_(step.tasks) {}

  bool execute(Call& call) const override {
    void* const* slots = call.slots + first_slot_;
    if (tasks_ == 1) {
      function_(slots, 0, 1, call.scratch);
    } else {
      call.pool->run(tasks_, [&](int64_t begin, int64_t end, int thread) {
        function_(slots, begin, end, call.scratch + thread * call.scratch_bytes);
      });
    }
    return true;
  }

 private:
  KernelFunction* function_;
  int first_slot_;
  int64_t tasks_;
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
    while (condition_->execute(call)) {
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

class CustomThunk final : public Thunk {
 public:
  CustomThunk(const PluginFunction& kernel, const Step& step) : kernel_(kernel), step_(step) {}

  bool execute(Call& call) const override {
    call.status = kernel_.call(step_.types, call.slots + step_.first_slot, step_.read_slots);
    return call.status.ok();
  }

 private:
  const PluginFunction& kernel_;
  const Step& step_;
};

class CheckThunk final : public Thunk {
 public:
  explicit CheckThunk(const Step& step) : step_(step) {}

  bool execute(Call& call) const override {
    if (*static_cast<const bool*>(call.slots[step_.first_slot])) return true;
    call.status = absl::FailedPreconditionError(format_line(step_.text, shown_by(step_, 1, call)));
    return false;
  }

 private:
  const Step& step_;
};

class PrintThunk final : public Thunk {
 public:
  explicit PrintThunk(const Step& step) : step_(step) {}

  bool execute(Call& call) const override {
    print_line(step_.text, shown_by(step_, 0, call));
    return true;
  }

 private:
  const Step& step_;
};

class CollectiveThunk final : public Thunk {
 public:
  explicit CollectiveThunk(const Step& step) : step_(step) {}

  bool execute(Call& call) const override {
    void* const* slots = call.slots + step_.first_slot;
    call.status = step_.kind == Step::Kind::await
                      ? call.communicator->await(step_.collective.in_flight)
                      : call.communicator->start(
                            {step_.collective, step_.types, slots, slots + step_.read_slots});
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
    if (std::min({step.first_slot, step.read_slots, step.written_slots}) < 0 ||
        int64_t{step.first_slot} + step.read_slots + step.written_slots >
            std::ssize(program_.slots)) {
      return invalid("a step of the program lies outside its table of buffers");
    }
    std::vector<ThunkPointer> bodies;
    for (const std::vector<Step>& steps : step.bodies) {
      WEFT_ASSIGN_OR_RETURN(bodies.emplace_back(), create(steps));
    }
    switch (step.kind) {
      case Step::Kind::kernel: {
        WEFT_ASSIGN_OR_RETURN(void* function, code_.find(step.text));
        return std::make_unique<KernelThunk>(reinterpret_cast<KernelFunction*>(function), step);
      }
      case Step::Kind::custom: {
        if (std::ssize(step.types) != step.read_slots + step.written_slots) break;
        WEFT_ASSIGN_OR_RETURN(const PluginFunction* kernel, find_kernel(step.text));
        return std::make_unique<CustomThunk>(*kernel, step);
      }
      case Step::Kind::copy:
        if (step.read_slots != 1 || step.written_slots != 1) break;
        return std::make_unique<CopyThunk>(step.first_slot,
                                           program_.buffers[program_.slots[step.first_slot]].bytes);
      case Step::Kind::loop:
        if (step.read_slots != 1 || bodies.size() != 2) break;
        return std::make_unique<WhileThunk>(step.first_slot, std::move(bodies));
      case Step::Kind::conditional:
        if (step.read_slots != 1 || bodies.empty()) break;
        return std::make_unique<ConditionalThunk>(step.first_slot, std::move(bodies));
      case Step::Kind::check:
        if (step.read_slots < 1 || std::ssize(step.types) < step.read_slots - 1) break;
        return std::make_unique<CheckThunk>(step);
      case Step::Kind::print:
        if (std::ssize(step.types) < step.read_slots) break;
        return std::make_unique<PrintThunk>(step);
      case Step::Kind::collective:
      case Step::Kind::await:
        if (!is_well_formed(step, program_)) break;
        return std::make_unique<CollectiveThunk>(step);
      case Step::Kind::matmul:
        break;
    }
    return invalid("a step of the program is malformed");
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
