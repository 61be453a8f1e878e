#include "weft/runtime/gpu/commands.h"

#include <algorithm>
#include <limits>

#include "weft/runtime/gpu/kernel_abi.h"
#include "weft/runtime/status.h"

namespace weft::gpu {
namespace {

// Unrolling spares each trip its condition and the while node's latency, but every node has to be
// recorded again when the addresses change.
constexpr int64_t kMaxUnrolledNodes = 1024;

absl::Status malformed() { return invalid("a step of the program is malformed"); }

bool any_has(std::span<const Command> commands, bool Command::* property) {
  return std::ranges::any_of(commands, property);
}

class CommandFactory {
 public:
  CommandFactory(Gpu& gpu, const Program& program, bool device_loops)
      : gpu_(gpu), driver_(gpu.driver()), program_(program), device_loops_(device_loops) {}

  absl::StatusOr<CommandTree> create_all() {
    for (const std::string& object : program_.objects) WEFT_RETURN_IF_ERROR(load_module(object));
    WEFT_ASSIGN_OR_RETURN(tree_.commands, create(program_.steps));
    return std::move(tree_);
  }

 private:
  absl::Status load_module(const std::string& object) {
    char log[4096] = {};
    cuda::JitOption options[] = {cuda::JitOption::error_log, cuda::JitOption::error_log_bytes};
    void* values[] = {log, reinterpret_cast<void*>(sizeof log - 1)};
    cuda::Module* module = nullptr;
    const absl::Status status = driver_.check(
        driver_.module_load(&module, object.c_str(), 2, options, values), "loading kernels");
    if (!status.ok())
      return absl::InternalError(absl::StrCat(status.message(), *log ? "\n" : "", log));
    tree_.modules.emplace_back(module, driver_.module_unload);
    return absl::OkStatus();
  }

  absl::StatusOr<cuda::Function*> find_function(const std::string& name) const {
    for (const cuda::Owned<cuda::Module>& module : tree_.modules) {
      cuda::Function* kernel = nullptr;
      const cuda::Result result = driver_.module_get_function(&kernel, module.get(), name.c_str());
      if (result == cuda::Result::not_found) continue;
      WEFT_RETURN_IF_ERROR(driver_.check(result, "loading the kernel " + name));
      return kernel;
    }
    return invalid("the program lacks its kernel '", name, "'");
  }

  absl::StatusOr<std::vector<Command>> create(const std::vector<Step>& steps) {
    std::vector<Command> commands;
    for (const Step& step : steps) {
      if (std::min({step.first_slot, step.read_slots, step.written_slots}) < 0 ||
          int64_t{step.first_slot} + step.read_slots + step.written_slots >
              std::ssize(program_.slots)) {
        return malformed();
      }
      Command& command = commands.emplace_back(Command{&step, tree_.step_count++});
      for (const std::vector<Step>& body : step.bodies) {
        WEFT_ASSIGN_OR_RETURN(command.bodies.emplace_back(), create(body));
      }
      WEFT_RETURN_IF_ERROR(complete(command, step));
    }
    return commands;
  }

  absl::Status complete(Command& command, const Step& step) {
    switch (step.kind) {
      case Step::Kind::kernel:
        return complete_kernel(command, step);
      case Step::Kind::copy:
        if (step.read_slots != 1 || step.written_slots != 1) break;
        command.bytes = program_.buffers[program_.slots[step.first_slot]].bytes;
        command.nodes = command.bytes > 0;
        return absl::OkStatus();
      case Step::Kind::matmul:
        return complete_matmul(command, step);
      case Step::Kind::collective:
      case Step::Kind::await:
        if (!is_well_formed(step, program_)) break;
        return complete_collective(command, step);
      case Step::Kind::loop:
      case Step::Kind::conditional:
        if (step.read_slots != 1 || step.written_slots != 0 || step.bodies.empty()) break;
        if (step.kind == Step::Kind::loop && step.bodies.size() != 2) break;
        return complete_control_flow(command, step);
      case Step::Kind::print:
      case Step::Kind::check:
        if (const int shown = step.read_slots - (step.kind == Step::Kind::check);
            shown < 0 || std::ssize(step.types) < shown) {
          break;
        }
        command.has_effects = command.needs_host = true;
        return absl::OkStatus();
      case Step::Kind::custom: {
        if (std::ssize(step.types) != step.read_slots + step.written_slots) break;
        WEFT_ASSIGN_OR_RETURN(command.on_host, find_kernel(step.text));
        command.needs_host = true;
        return absl::OkStatus();
      }
      default:
        return invalid("the program has a kind of step that a GPU cannot take");
    }
    return malformed();
  }

  absl::Status complete_kernel(Command& command, const Step& step) {
    const auto [least, most] = std::minmax({step.tasks, step.block_threads, step.shared_bytes});
    if (least < 0 || most > std::numeric_limits<int32_t>::max()) return malformed();
    WEFT_ASSIGN_OR_RETURN(command.kernel, find_function(step.text));
    command.nodes = step.tasks > 0;
    if (step.shared_bytes <= cuda::kDefaultSharedBytes) return absl::OkStatus();
    return driver_.check(
        driver_.function_set_attribute(
            command.kernel, cuda::FunctionAttribute::max_dynamic_shared_bytes, kMaxSharedBytes),
        "granting shared memory");
  }

  absl::Status complete_matmul(Command& command, const Step& step) {
    const Matmul& matmul = step.matmul;
    if (step.read_slots != 2 + matmul.has_residual + matmul.has_bias || step.written_slots != 1) {
      return malformed();
    }
    WEFT_ASSIGN_OR_RETURN(command.matmuls, MatmulPlan::create(gpu_, matmul));
    command.nodes = std::ssize(command.matmuls);
    for (const MatmulPlan& plan : command.matmuls) {
      tree_.workspace_bytes = std::max(tree_.workspace_bytes, plan.workspace_bytes());
    }
    return absl::OkStatus();
  }

  absl::Status complete_collective(Command& command, const Step& step) {
    const bool is_await = step.kind == Step::Kind::await;
    command.communicates = is_await || step.collective.kind != Collective::Kind::device_index;
    if (is_await) return absl::OkStatus();
    command.collectives = command.communicates;
    std::optional<Collective>& known = tree_.collective;
    if (!known || known->kind == Collective::Kind::device_index) known = step.collective;
    return command.communicates && known->devices != step.collective.devices ? malformed()
                                                                             : absl::OkStatus();
  }

  absl::Status complete_control_flow(Command& command, const Step& step) {
    WEFT_ASSIGN_OR_RETURN(command.kernel, find_function(step.text));
    command.needs_host = !device_loops_;
    for (const std::vector<Command>& body : command.bodies) {
      command.has_effects |= any_has(body, &Command::has_effects);
      command.needs_host |= any_has(body, &Command::needs_host);
      command.communicates |= any_has(body, &Command::communicates);
      command.nodes += 1 + count_nodes(body);
    }
    if (step.kind == Step::Kind::loop && step.trips >= 0) {
      const int64_t body_nodes = count_nodes(command.bodies[1]);
      command.is_unrolled = step.trips <= kMaxUnrolledNodes / std::max<int64_t>(body_nodes, 1);
      if (command.is_unrolled) command.nodes = step.trips * body_nodes;
      for (const Command& inner : command.bodies[1]) {
        if (command.is_unrolled) command.collectives += step.trips * inner.collectives;
      }
    }
    command.needs_host |= command.communicates && !command.is_unrolled;
    return absl::OkStatus();
  }

  Gpu& gpu_;
  const cuda::Driver& driver_;
  const Program& program_;
  const bool device_loops_;
  CommandTree tree_;
};

absl::Status launch(const cuda::Driver& driver, const Command& command, unsigned blocks,
                    unsigned threads, unsigned shared_bytes, std::span<const cuda::Address> slots,
                    cuda::Stream* stream) {
  size_t bytes = slots.size_bytes();
  void* extra[] = {reinterpret_cast<void*>(cuda::kLaunchParameters),
                   const_cast<cuda::Address*>(slots.data()),
                   reinterpret_cast<void*>(cuda::kLaunchParameterBytes), &bytes,
                   reinterpret_cast<void*>(cuda::kLaunchEnd)};
  const cuda::Result result = driver.launch_kernel(command.kernel, blocks, 1, 1, threads, 1, 1,
                                                   shared_bytes, stream, nullptr, extra);
  if (result == cuda::Result::success) return absl::OkStatus();
  return driver.check(result, "launching " + command.step->text);
}

}  // namespace

int64_t count_nodes(std::span<const Command> commands) {
  int64_t nodes = 0;
  for (const Command& command : commands) nodes += command.nodes;
  return nodes;
}

absl::StatusOr<CommandTree> create_commands(Gpu& gpu, const Program& program, bool device_loops) {
  return CommandFactory(gpu, program, device_loops).create_all();
}

absl::Status enqueue(const Gpu& gpu, const Command& command, const Addresses& addresses,
                     cuda::Stream* stream, Overlap& overlap) {
  if (command.nodes == 0) return absl::OkStatus();
  const cuda::Driver& driver = gpu.driver();
  const Step& step = *command.step;
  const std::span<const cuda::Address> slots = addresses.of(step);
  if (step.kind == Step::Kind::matmul) {
    for (const MatmulPlan& plan : command.matmuls) {
      WEFT_RETURN_IF_ERROR(plan.enqueue(slots, addresses.workspace, stream));
    }
    return absl::OkStatus();
  }
  if (step.kind == Step::Kind::collective || step.kind == Step::Kind::await) {
    return overlap.enqueue(step, slots);
  }
  if (step.kind == Step::Kind::copy) {
    return driver.check(driver.copy_on_device(slots[1], slots[0], command.bytes, stream),
                        "copying");
  }
  return launch(driver, command, step.tasks, step.block_threads, step.shared_bytes, slots, stream);
}

absl::Status enqueue_steering(const Gpu& gpu, const Command& command, const Addresses& addresses,
                              cuda::ConditionalHandle handle, cuda::Stream* stream) {
  const cuda::Address slots[] = {addresses.of(*command.step)[0], handle};
  return launch(gpu.driver(), command, 1, 1, 0, slots, stream);
}

}  // namespace weft::gpu
