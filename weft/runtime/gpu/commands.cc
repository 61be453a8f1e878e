#include "weft/runtime/gpu/commands.h"

#include <algorithm>
#include <limits>

#include "weft/runtime/base/status.h"
#include "weft/runtime/gpu/kernel_abi.h"
#include "weft/runtime/gpu/matmul.h"
#include "weft/runtime/program/matmul.h"

namespace weft::gpu {
namespace {

// Unrolling spares each trip its condition and the while node's latency, but every node has to be
// recorded again when the addresses change.
constexpr int64_t kMaxUnrolledNodes = 1024;

absl::Status malformed() { return invalid("a step of the program is malformed"); }

absl::Status register_libraries() {
  static const auto& status =
      *new absl::Status(register_call(Platform::gpu, Matmul::kCallName, bind_matmul));
  return status;
}

bool any_has(std::span<const Command> commands, bool Command::* property) {
  return std::ranges::any_of(commands, property);
}

class CommandFactory {
 public:
  CommandFactory(Gpu& gpu, const Program& program, bool device_loops)
      : gpu_(gpu), driver_(gpu.driver()), program_(program), device_loops_(device_loops) {}

  absl::StatusOr<CommandTree> create_all() {
    WEFT_RETURN_IF_ERROR(register_libraries());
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
      Command& command = commands.emplace_back(Command{&step, tree_.step_count++});
      for (const std::vector<Step>& body : step.bodies) {
        WEFT_ASSIGN_OR_RETURN(command.bodies.emplace_back(), create(body));
      }
      const auto complete_kind = [&](const auto& action) { return complete(command, action); };
      WEFT_RETURN_IF_ERROR(std::visit(complete_kind, step.action));
    }
    return commands;
  }

  absl::Status complete(Command& command, const Step::Kernel& kernel) {
    if (std::max({kernel.tasks, kernel.block_threads, kernel.shared_bytes}) >
        std::numeric_limits<int32_t>::max()) {
      return malformed();
    }
    WEFT_ASSIGN_OR_RETURN(command.kernel, find_function(kernel.symbol));
    command.nodes = kernel.tasks > 0;
    if (kernel.shared_bytes > gpu_.most_shared_bytes()) {
      return absl::UnimplementedError(
          absl::StrCat("the program was compiled for ", program_.target, " and needs ",
                       kernel.shared_bytes, " bytes of shared memory, and the ", gpu_.name(),
                       " has ", gpu_.most_shared_bytes(), ": compile it without --target"));
    }
    if (kernel.shared_bytes <= cuda::kDefaultSharedBytes) return absl::OkStatus();
    return driver_.check(driver_.function_set_attribute(
                             command.kernel, cuda::FunctionAttribute::max_dynamic_shared_bytes,
                             gpu_.most_shared_bytes()),
                         "granting shared memory");
  }

  absl::Status complete(Command& command, const Step::Copy&) const {
    command.bytes = program_.buffers[program_.slots[command.step->first_slot]].bytes;
    command.nodes = command.bytes > 0;
    return absl::OkStatus();
  }

  absl::Status complete(Command& command, const Step::Call& call) {
    const absl::StatusOr<const Binder*> bind = find_call(Platform::gpu, call.name);
    command.has_effects = call.has_effect;
    command.needs_host = !bind.ok();
    WEFT_ASSIGN_OR_RETURN(command.handler, bind.ok() ? (**bind)(*command.step, call, &gpu_)
                                                     : bind_on_host(*command.step));
    command.nodes = command.handler.launches;
    tree_.workspace_bytes = std::max(tree_.workspace_bytes, command.handler.scratch_bytes);
    return absl::OkStatus();
  }

  absl::Status complete(Command& command, const Step::Communicate& communicate) {
    const Collective& collective = communicate.collective;
    command.communicates = collective.kind != Collective::Kind::device_index;
    command.collectives = command.communicates;
    std::optional<Collective>& known = tree_.collective;
    if (!known || known->kind == Collective::Kind::device_index) known = collective;
    const bool differs = command.communicates && known->devices != collective.devices;
    return differs ? malformed() : absl::OkStatus();
  }

  static absl::Status complete(Command& command, const Step::Await&) {
    command.communicates = true;
    return absl::OkStatus();
  }

  absl::Status complete(Command& command, const Step::Conditional& conditional) {
    WEFT_RETURN_IF_ERROR(complete_control_flow(command, conditional.steering_kernel));
    command.needs_host |= command.communicates;
    return absl::OkStatus();
  }

  absl::Status complete(Command& command, const Step::Loop& loop) {
    WEFT_RETURN_IF_ERROR(complete_control_flow(command, loop.steering_kernel));
    const int64_t body_nodes = count_nodes(command.bodies[1]);
    command.is_unrolled =
        loop.trips >= 0 && loop.trips <= kMaxUnrolledNodes / std::max<int64_t>(body_nodes, 1);
    if (command.is_unrolled) {
      command.nodes = loop.trips * body_nodes;
      for (const Command& inner : command.bodies[1]) {
        command.collectives += loop.trips * inner.collectives;
      }
    }
    command.needs_host |= command.communicates && !command.is_unrolled;
    return absl::OkStatus();
  }

  absl::Status complete_control_flow(Command& command, const std::string& steering_kernel) {
    WEFT_ASSIGN_OR_RETURN(command.kernel, find_function(steering_kernel));
    command.needs_host = !device_loops_;
    for (const std::vector<Command>& body : command.bodies) {
      command.has_effects |= any_has(body, &Command::has_effects);
      command.needs_host |= any_has(body, &Command::needs_host);
      command.communicates |= any_has(body, &Command::communicates);
      command.nodes += 1 + count_nodes(body);
    }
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
  const auto* kernel = command.step->as<Step::Kernel>();
  return driver.check(result, "launching " + (kernel ? kernel->symbol : "a steering kernel"));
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
  if (const auto* kernel = step.as<Step::Kernel>()) {
    return launch(driver, command, kernel->tasks, kernel->block_threads, kernel->shared_bytes,
                  slots, stream);
  }
  if (const auto* communicate = step.as<Step::Communicate>()) {
    return overlap.enqueue(*communicate, slots);
  }
  if (const auto* await = step.as<Step::Await>()) return overlap.await(await->in_flight);
  if (step.as<Step::Copy>()) {
    return driver.check(driver.copy_on_device(slots[1], slots[0], command.bytes, stream),
                        "copying");
  }
  std::vector<void*> buffers;
  for (const cuda::Address address : slots) buffers.push_back(reinterpret_cast<void*>(address));
  return command.handler.run(
      {buffers.data(), reinterpret_cast<void*>(addresses.workspace), stream});
}

absl::Status enqueue_steering(const Gpu& gpu, const Command& command, const Addresses& addresses,
                              cuda::ConditionalHandle handle, cuda::Stream* stream) {
  const cuda::Address slots[] = {addresses.of(*command.step)[0], handle};
  return launch(gpu.driver(), command, 1, 1, 0, slots, stream);
}

}  // namespace weft::gpu
