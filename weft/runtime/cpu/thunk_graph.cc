#include "weft/runtime/cpu/thunk_graph.h"

#include <algorithm>
#include <map>
#include <mutex>

#include "absl/container/inlined_vector.h"

namespace weft {
namespace {

// Handing work to another core costs about as much as touching this much memory.
constexpr int64_t kBytesWorthSharing = 32 << 10;

// A range in one made-up address space. The arena starts at 0; below it lie a place that stands for
// the program's visible effects, and one for each argument and result.
struct Access {
  int64_t begin, end;
  bool writes;
};

Access effects(bool writes) { return {-1, 0, writes}; }

void collect_accesses(const Program& program, const Step& step, std::vector<Access>& accesses) {
  const Signature& signature = program.signature;
  for (int i = 0; i < step.read_slots + step.written_slots; ++i) {
    const auto [space, position, bytes] = program.buffers[program.slots[step.first_slot + i]];
    const bool writes = i >= step.read_slots;
    if (space == Buffer::Space::arena) {
      accesses.push_back({position, position + bytes, writes});
    } else if (space != Buffer::Space::constant) {
      const int64_t place = space == Buffer::Space::argument
                                ? position
                                : signature.results[position].argument.value_or(
                                      signature.arguments.size() + position);
      accesses.push_back({-2 - place, -1 - place, writes});
    }
  }
  const bool has_effect = step.as<Step::Call>() && step.as<Step::Call>()->has_effect;
  if (has_effect || communicates({&step, 1})) accesses.push_back(effects(/*writes=*/true));
  // A call that fails a check leaves its arguments as they were.
  if (has_effect) {
    accesses.push_back({-1 - std::ssize(signature.arguments), -1, /*writes=*/false});
  }
  // A check may be all that keeps a loop from running for ever.
  if (step.as<Step::Loop>()) accesses.push_back(effects(/*writes=*/false));
  for (const std::vector<Step>& body : step.bodies) {
    for (const Step& inner : body) collect_accesses(program, inner, accesses);
  }
}

// Who touched each range of addresses last.
class History {
 public:
  void add(int step, const Access& access, std::vector<int>& waits_for) {
    const auto end = split_at(access.end);
    for (auto range = split_at(access.begin); range != end; ++range) {
      auto& [writer, readers] = range->second;
      if (writer >= 0) waits_for.push_back(writer);
      if (access.writes) {
        waits_for.insert(waits_for.end(), readers.begin(), readers.end());
        range->second = {step};
      } else if (readers.empty() || readers.back() != step) {
        readers.push_back(step);
      }
    }
  }

 private:
  struct Users {
    int writer = -1;
    std::vector<int> readers;  // Since the write.
  };

  std::map<int64_t, Users>::iterator split_at(int64_t address) {
    return ranges_.try_emplace(address, std::prev(ranges_.upper_bound(address))->second).first;
  }

  std::map<int64_t, Users> ranges_ = {{INT64_MIN, {}}};  // Each ends where the next begins.
};

bool uses_threads(const Step& step) {
  const auto* kernel = step.as<Step::Kernel>();
  return (kernel && !kernel->is_serial()) ||
         std::ranges::any_of(step.bodies, [](const std::vector<Step>& body) {
           return std::ranges::any_of(body, uses_threads);
         });
}

// Counts each thunk's unfinished dependencies as it goes, as XLA's executor does. Of the thunks
// that are ready together, the serial ones run side by side; the others get the whole pool in turn.
class ThunkGraph final : public Thunk {
 public:
  ThunkGraph(const Program& program, std::span<const Step> steps,
             std::vector<ThunkPointer> thunks) {
    for (const std::vector<int>& waits_for : find_dependencies(program, steps)) {
      const int index = nodes_.size();
      const Step& step = steps[index];
      const bool is_heavy = !step.bodies.empty() || step.info.bytes >= kBytesWorthSharing;
      nodes_.push_back(
          {std::move(thunks[index]), is_heavy && !uses_threads(step) && !communicates({&step, 1})});
      dependencies_.push_back(waits_for.size());
      if (waits_for.empty()) sources_.push_back(index);
      for (int earlier : waits_for) nodes_[earlier].successors.push_back(index);
    }
  }

  bool execute(Call& call) const override {
    Indices waiting = dependencies_, ready = sources_;
    for (size_t first = 0, last = ready.size(); first < last;
         first = std::exchange(last, ready.size())) {
      Indices shared;
      for (size_t i = first; i < last; ++i) {
        if (nodes_[ready[i]].is_shared && call.pool->size() > 1) {
          shared.push_back(ready[i]);
        } else if (!nodes_[ready[i]].thunk->execute(call)) {
          return false;
        }
      }
      if (!shared.empty() && !execute_side_by_side(shared, call)) return false;
      for (size_t i = first; i < last; ++i) {
        for (int successor : nodes_[ready[i]].successors) {
          if (--waiting[successor] == 0) ready.push_back(successor);
        }
      }
    }
    return true;
  }

 private:
  using Indices = absl::InlinedVector<int, 32>;

  struct Node {
    ThunkPointer thunk;
    bool is_shared;  // Whether it may go to another thread.
    std::vector<int> successors;
  };

  bool execute_side_by_side(const Indices& indices, Call& call) const {
    if (indices.size() == 1) return nodes_[indices[0]].thunk->execute(call);
    std::mutex mutex;
    call.pool->run(indices.size(), [&](int64_t begin, int64_t end, int thread) {
      Call own{call.slots,         call.scratch + thread * call.scratch_bytes,
               call.scratch_bytes, &alone_,
               call.thunks,        call.times};
      for (int64_t i = begin; i < end; ++i) {
        if (nodes_[indices[i]].thunk->execute(own)) continue;
        const std::lock_guard lock(mutex);
        call.status.Update(own.status);
        return;
      }
    });
    return call.status.ok();
  }

  std::vector<Node> nodes_;
  Indices dependencies_, sources_;
  static inline ThreadPool& alone_ = *new ThreadPool(1);
};

}  // namespace

std::vector<std::vector<int>> find_dependencies(const Program& program,
                                                std::span<const Step> steps) {
  std::vector<std::vector<int>> dependencies(steps.size());
  History history;
  for (int step = 0; step < std::ssize(steps); ++step) {
    std::vector<int>& waits_for = dependencies[step];
    std::vector<Access> accesses;
    collect_accesses(program, steps[step], accesses);
    for (const Access& access : accesses) history.add(step, access, waits_for);
    std::erase(waits_for, step);
    std::ranges::sort(waits_for);
    waits_for.erase(std::unique(waits_for.begin(), waits_for.end()), waits_for.end());
  }
  return dependencies;
}

ThunkPointer make_thunk_graph(const Program& program, std::span<const Step> steps,
                              std::vector<ThunkPointer> thunks) {
  return std::make_unique<ThunkGraph>(program, steps, std::move(thunks));
}

}  // namespace weft
