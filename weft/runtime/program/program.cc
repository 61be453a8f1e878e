#include "weft/runtime/program/program.h"

#include <algorithm>

namespace weft {
namespace {

bool exists(const Buffer& buffer, const Program& program) {
  const size_t position = buffer.position;
  switch (buffer.space) {
    case Buffer::Space::argument:
      return position < program.signature.arguments.size();
    case Buffer::Space::result:
      return position < program.signature.results.size();
    case Buffer::Space::constant:
      return position < program.constants.size();
    case Buffer::Space::arena:
      return std::min(buffer.position, buffer.bytes) >= 0 &&
             buffer.bytes <= program.arena_bytes - buffer.position;
  }
  return false;
}

// Whether a step, whose slots exist, has what its kind needs.
struct StepRules {
  bool operator()(const Step::Kernel& kernel) const {
    return std::min({kernel.tasks, kernel.block_threads, kernel.shared_bytes}) >= 0;
  }
  bool operator()(const Step::Copy&) const { return has_slots(1, 1); }
  bool operator()(const Step::Loop&) const { return has_slots(1, 0) && step.bodies.size() == 2; }
  bool operator()(const Step::Conditional&) const {
    return has_slots(1, 0) && !step.bodies.empty();
  }
  bool operator()(const Step::Call&) const { return true; }  // Its handler knows.
  bool operator()(const Step::Await& await) const { return await.in_flight >= 0; }

  bool operator()(const Step::Communicate& communicate) const {
    using Kind = Collective::Kind;
    const auto& [collective, types] = communicate;
    if (collective.kind == Kind::device_index) {
      return has_slots(0, 1) && bytes_in(0) == sizeof(uint32_t);
    }
    if (collective.kind > Kind::device_index || collective.reduction > Collective::Reduction::max ||
        collective.root < 0 || collective.root >= collective.devices ||
        !has_slots(types.size(), types.size())) {
      return false;
    }
    const bool gathers = collective.kind == Kind::all_gather;
    const bool scatters = collective.kind == Kind::reduce_scatter;
    const bool reduces = scatters || collective.kind == Kind::all_reduce;
    for (int i = 0; i < step.read_slots; ++i) {
      const __int128 input = types[i].byte_size(), result = bytes_in(step.read_slots + i);
      if (bytes_in(i) != input || (reduces && !can_reduce(collective.reduction, types[i].dtype)) ||
          input * (gathers ? collective.devices : 1) !=
              result * (scatters ? collective.devices : 1)) {
        return false;
      }
    }
    return true;
  }

  bool has_slots(int read, int written) const {
    return step.read_slots == read && step.written_slots == written;
  }
  int64_t bytes_in(int slot) const {
    return program.buffers[program.slots[step.first_slot + slot]].bytes;
  }

  const Step& step;
  const Program& program;
};

}  // namespace

void for_each_step(std::span<const Step> steps, absl::FunctionRef<void(const Step&)> visit) {
  for (const Step& step : steps) {
    visit(step);
    for (const std::vector<Step>& body : step.bodies) for_each_step(body, visit);
  }
}

bool communicates(std::span<const Step> steps) {
  return std::ranges::any_of(steps, [](const Step& step) {
    return step.as<Step::Communicate>() || step.as<Step::Await>() ||
           std::ranges::any_of(step.bodies, communicates);
  });
}

bool Program::is_well_formed() const {
  const auto has_its_argument = [&](const Signature::Result& result) {
    return !result.argument || *result.argument < signature.arguments.size();
  };
  // Each thread has scratch memory, and the sum of it all may not overflow.
  bool holds = std::min<int64_t>({arena_bytes, scratch_bytes, partition.devices}) >= 0 &&
               arena_bytes < int64_t{1} << 62 && scratch_bytes <= kMaxElements &&
               std::ranges::all_of(
                   buffers, [&](const Buffer& b) { return exists(b, *this); }) &&
               std::ranges::all_of(
                   slots, [&](size_t id) { return id < buffers.size(); }) &&
               std::ranges::all_of(signature.results, has_its_argument);
  for_each_step(steps, [&](const Step& step) {
    holds = holds && std::min({step.first_slot, step.read_slots, step.written_slots}) >= 0 &&
            int64_t{step.first_slot} + step.read_slots + step.written_slots <= std::ssize(slots) &&
            std::visit(StepRules{step, *this}, step.action);
  });
  return holds;
}

std::vector<KernelInfo> Program::step_infos() const {
  std::vector<KernelInfo> infos;
  for_each_step(steps, [&](const Step& step) { infos.push_back(step.info); });
  return infos;
}

}  // namespace weft
