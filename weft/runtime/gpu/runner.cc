#include "weft/runtime/gpu/runner.h"

#include <algorithm>
#include <cstdio>

#include "weft/runtime/base/interrupt.h"
#include "weft/runtime/base/status.h"

namespace weft::gpu {
namespace {

// Launching a graph costs about as much as launching two kernels.
constexpr int64_t kLeastGraphNodes = 3;

bool has_control_flow(std::span<const Command> commands) {
  return std::ranges::any_of(commands, [](const Command& c) { return !c.bodies.empty(); });
}

void warn_of_refusal(const absl::Status& status) {
  static std::once_flag once;
  std::call_once(once, [&] {
    std::fprintf(stderr, "weft: launching kernels one by one, since %s\n",
                 std::string(status.message()).c_str());
  });
}

absl::StatusOr<Array> allocate_on_host(const ArrayType& type) {
  absl::StatusOr<Array> array = Array::allocate(type);
  // Not as exhaustion, which would tell the caller that its arguments are untouched.
  return array.ok() ? array : absl::InternalError(array.status().message());
}

size_t segment_length(std::span<const Command> commands) {
  return std::ranges::find_if(commands, &Command::needs_host) - commands.begin();
}

// Recording costs more than launching, so it waits until these addresses come a second time.
// Control flow cannot wait: without a graph it would need the host. Gives whether it tried.
absl::StatusOr<bool> record_if_due(Gpu& gpu, std::span<const Command> commands, Binding& binding,
                                   bool has_run) {
  Binding::Segment& segment = binding.segments[commands[0].number];
  if (segment.graph || !(has_run || has_control_flow(commands)) || !is_worth_a_graph(commands))
    return false;
  segment.graph = record_graph(gpu, commands, binding.addresses);
  if (!segment.graph->ok()) {
    WEFT_RETURN_IF_ERROR(gpu.wait());  // An earlier kernel's fault is no refusal.
    warn_of_refusal(segment.graph->status());
  }
  return true;
}

class Runner {
 public:
  Runner(Gpu& gpu, Binding& binding, bool with_graphs, StepTimer* timer)
      : gpu_(gpu),
        binding_(binding),
        with_graphs_(with_graphs),
        timer_(timer),
        overlap_(binding.addresses.clique, gpu.stream()) {}

  absl::Status run_call(std::span<const Command> commands) const {
    WEFT_RETURN_IF_ERROR(run(commands));
    return overlap_.await();
  }

 private:
  absl::Status run(std::span<const Command> commands) const {
    while (!commands.empty()) {
      const size_t count = with_graphs_ ? segment_length(commands) : 0;
      WEFT_RETURN_IF_ERROR(count > 0 ? run_segment(commands.first(count)) : drive(commands[0]));
      commands = commands.subspan(std::max<size_t>(count, 1));
    }
    return absl::OkStatus();
  }

  absl::Status run_segment(std::span<const Command> commands) const {
    Binding::Segment& segment = binding_.segments[commands[0].number];
    if (binding_.addresses.clique == nullptr)
      WEFT_RETURN_IF_ERROR(
          record_if_due(gpu_, commands, binding_, std::exchange(segment.has_run, true)).status());
    if (segment.graph && segment.graph->ok()) {
      WEFT_RETURN_IF_ERROR(gpu_.failure());
      count(commands);
      const cuda::Driver& driver = gpu_.driver();
      return driver.check(driver.graph_launch((*segment.graph)->executable.get(), gpu_.stream()),
                          "launching a graph");
    }
    for (const Command& command : commands) WEFT_RETURN_IF_ERROR(drive(command));
    return overlap_.await();  // As the graph would have.
  }

  absl::Status drive(const Command& command) const {
    const Step& step = *command.step;
    if (step.as<Step::Loop>()) return drive_loop(command);
    if (step.as<Step::Conditional>()) {
      WEFT_ASSIGN_OR_RETURN(const size_t index, read_first_slot<uint32_t>(step));
      return run(command.bodies[std::min(index, command.bodies.size() - 1)]);
    }
    if (command.needs_host) return call_on_host(command);
    count({&command, 1});
    const auto launch = [&] {
      return enqueue(gpu_, command, binding_.addresses, gpu_.stream(), overlap_);
    };
    return timer_ != nullptr ? timer_->time(command.number, launch) : launch();
  }

  void count(std::span<const Command> commands) const {
    const Clique* clique = binding_.addresses.clique;
    if (clique == nullptr || clique->is_alone()) return;
    for (const Command& command : commands) count_collectives(command.collectives);
  }

  absl::Status drive_loop(const Command& loop) const {
    const int64_t trips = loop.step->as<Step::Loop>()->trips;
    const bool runs_condition =
        trips < 0 || std::ranges::any_of(loop.bodies[0], &Command::has_effects);
    for (int64_t trip = 0;; ++trip) {
      WEFT_RETURN_IF_ERROR(InterruptScope::status());
      if (runs_condition) WEFT_RETURN_IF_ERROR(run(loop.bodies[0]));
      if (trip == trips) return absl::OkStatus();
      if (trips < 0) {
        WEFT_ASSIGN_OR_RETURN(const uint8_t goes_on, read_first_slot<uint8_t>(*loop.step));
        if (!goes_on) return absl::OkStatus();
      }
      WEFT_RETURN_IF_ERROR(run(loop.bodies[1]));
    }
  }

  absl::Status call_on_host(const Command& command) const {
    const Step& step = *command.step;
    const std::span<const cuda::Address> slots = binding_.addresses.of(step);
    const std::span types(step.as<Step::Call>()->types);
    WEFT_ASSIGN_OR_RETURN(const std::vector<Array> inputs,
                          read(types.first(step.read_slots), slots));
    std::vector<Array> outputs;
    for (size_t i = inputs.size(); i < types.size(); ++i) {
      const size_t alias = std::ranges::find(slots, slots[i]) - slots.begin();
      const bool is_aliased = alias < inputs.size() && types[alias] == types[i];
      WEFT_ASSIGN_OR_RETURN(outputs.emplace_back(),
                            is_aliased ? inputs[alias] : allocate_on_host(types[i]));
    }
    WEFT_RETURN_IF_ERROR(run_on_arrays(command.handler, inputs, outputs));
    for (size_t i = 0; i < outputs.size(); ++i) {
      WEFT_RETURN_IF_ERROR(gpu_.write(slots[step.read_slots + i], outputs[i]));
    }
    return absl::OkStatus();
  }

  template <typename T>
  absl::StatusOr<T> read_first_slot(const Step& step) const {
    T value = 0;
    WEFT_RETURN_IF_ERROR(
        gpu_.read(std::as_writable_bytes(std::span(&value, 1)), binding_.addresses.of(step)[0]));
    return value;
  }

  absl::StatusOr<std::vector<Array>> read(std::span<const ArrayType> types,
                                          std::span<const cuda::Address> slots) const {
    std::vector<Array> arrays(types.size());
    for (size_t i = 0; i < types.size(); ++i) {
      WEFT_ASSIGN_OR_RETURN(arrays[i], allocate_on_host(types[i]));
      WEFT_RETURN_IF_ERROR(
          gpu_.read({arrays[i].data(), static_cast<size_t>(types[i].byte_size())}, slots[i]));
    }
    return arrays;
  }

  Gpu& gpu_;
  Binding& binding_;
  const bool with_graphs_;
  StepTimer* timer_;
  mutable Overlap overlap_;
};

}  // namespace

bool is_worth_a_graph(std::span<const Command> commands) {
  const int64_t nodes = count_nodes(commands);
  return nodes >= kLeastGraphNodes || (nodes > 0 && has_control_flow(commands));
}

absl::StatusOr<bool> record_ahead(Gpu& gpu, std::span<const Command> commands, Binding& binding) {
  bool has_recorded = false;
  while (!commands.empty()) {
    const size_t count = segment_length(commands);
    if (count > 0) {
      WEFT_ASSIGN_OR_RETURN(const bool tried,
                            record_if_due(gpu, commands.first(count), binding, binding.has_run));
      has_recorded |= tried;
    } else {
      for (const std::vector<Command>& body : commands[0].bodies) {
        WEFT_ASSIGN_OR_RETURN(const bool tried, record_ahead(gpu, body, binding));
        has_recorded |= tried;
      }
    }
    commands = commands.subspan(std::max<size_t>(count, 1));
  }
  return has_recorded;
}

void load_library_kernels(Gpu& gpu, std::span<const Command> commands, const Addresses& addresses) {
  for (const Command& command : commands) {
    for (const std::vector<Command>& body : command.bodies)
      load_library_kernels(gpu, body, addresses);
    // If this fails, so does the launch, which reports it.
    if (command.step->as<Step::Call>() && !command.needs_host)
      record_graph(gpu, {&command, 1}, addresses).IgnoreError();
  }
}

absl::Status run_with_graphs(Gpu& gpu, std::span<const Command> commands, Binding& binding) {
  return Runner(gpu, binding, /*with_graphs=*/true, nullptr).run_call(commands);
}

absl::Status run_step_by_step(Gpu& gpu, std::span<const Command> commands, Binding& binding,
                              StepTimer* timer) {
  return Runner(gpu, binding, /*with_graphs=*/false, timer).run_call(commands);
}

}  // namespace weft::gpu
