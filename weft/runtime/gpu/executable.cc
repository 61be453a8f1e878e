#include "weft/runtime/gpu/executable.h"

#include <algorithm>
#include <list>

#include "absl/strings/numbers.h"
#include "absl/strings/strip.h"

#include "weft/runtime/base/cpu_features.h"
#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/optimizations.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/gpu/fixed_slots.h"
#include "weft/runtime/gpu/guarded_memory.h"
#include "weft/runtime/gpu/runner.h"

namespace weft::gpu {
namespace {

using Space = Buffer::Space;

// A loop's addresses repeat after a few calls, as a loader's batches come and go.
constexpr size_t kMaxBindings = 16;
// A real GPU notices no stray access near a buffer. The simulator faults at the first byte.
constexpr int64_t kGuardMarginBytes = 4096;

// Everything that a graph's addresses follow from.
struct Placement {
  std::vector<cuda::Address> arguments, results;
  cuda::Address arena = 0;
  uint64_t allocator_generation = 0;
  const Communicator* ranks = nullptr;

  bool operator==(const Placement&) const = default;
};

class GpuExecutable final : public LoadedProgram {
 public:
  GpuExecutable(Gpu& gpu, Program program, const Options& options, Communicators& communicators)
      : LoadedProgram(std::move(program), &gpu),
        gpu_(gpu),
        communicators_(communicators),
        options_(options) {}

  ~GpuExecutable() override {
    const Gpu::Turn turn(gpu_);
    gpu_.wait().IgnoreError();  // Kernels may not be unloaded while they are queued.
    bindings_.clear();
    tree_ = {};
  }

  absl::Status load() {
    profiler::start_if_asked(options_);
    const Gpu::Turn turn(gpu_);
    WEFT_ASSIGN_OR_RETURN(tree_,
                          create_commands(gpu_, program_, is_enabled(options_, "device-loops")));
    for (const Array& constant : program_.constants) {
      WEFT_ASSIGN_OR_RETURN(constants_.emplace_back(), gpu_.bring(constant));
    }
    with_graphs_ = options_.cuda_graphs && is_worth_a_graph(tree_.commands);
    if (with_graphs_) {
      WEFT_ASSIGN_OR_RETURN(fixed_slots_, FixedSlots::create(gpu_, program_));
    }
    return absl::OkStatus();
  }

 private:
  absl::Status run(std::span<const Array> arguments,
                   std::span<const Array> results) const override {
    // What is on another GPU comes by way of the host, and no thread may hold two turns.
    for (const Array& argument : arguments) {
      if (!gpu_.block_of(argument)) WEFT_RETURN_IF_ERROR(argument.fetch());
    }
    Communicator* ranks = nullptr;
    if (tree_.collective) {
      WEFT_ASSIGN_OR_RETURN(ranks, communicators_.current(options_));
      // Two ranks that took turns at one GPU would wait for each other for ever.
      if (device_of_thread() != thread_rank_) {
        return invalid("rank ", device_of_thread(),
                       " calls a program with collectives that is loaded on the GPU of rank ",
                       thread_rank_);
      }
    }
    const Gpu::Turn turn(gpu_);
    if (options_.guard_buffers) return run_guarded(arguments, results, ranks);

    Placement placement{std::vector<cuda::Address>(arguments.size()),
                        std::vector<cuda::Address>(results.size())};
    std::vector<std::shared_ptr<Block>> blocks;  // Those of borrowed arrays have no other owner.
    WEFT_RETURN_IF_ERROR(fixed_slots_.fill(arguments, placement.arguments, placement.results));
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (placement.arguments[i] != 0) continue;
      WEFT_ASSIGN_OR_RETURN(blocks.emplace_back(), gpu_.bring(arguments[i]));
      placement.arguments[i] = blocks.back()->address();
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (placement.results[i] != 0 || signature().results[i].argument) continue;
      if (!blocks.emplace_back(gpu_.block_of(results[i]))) {
        WEFT_ASSIGN_OR_RETURN(blocks.back(), gpu_.allocate_block(results[i].type().byte_size()));
      }
      placement.results[i] = blocks.back()->address();
    }
    WEFT_ASSIGN_OR_RETURN(placement.arena, gpu_.arena(workspace_offset() + tree_.workspace_bytes));
    placement.allocator_generation = gpu_.allocator().generation();
    placement.ranks = ranks;

    WEFT_RETURN_IF_ERROR(execute(binding_for(placement), ranks));
    for (size_t i = 0; i < arguments.size(); ++i) {
      if (!signature().arguments[i].overwritten) continue;
      WEFT_RETURN_IF_ERROR(deliver(placement.arguments[i], arguments[i]));
    }
    for (size_t i = 0; i < results.size(); ++i) {
      if (signature().results[i].argument) continue;
      WEFT_RETURN_IF_ERROR(deliver(placement.results[i], results[i]));
    }
    return absl::OkStatus();
  }

  int64_t workspace_offset() const {
    return round_up(program_.arena_bytes, cuda::kWorkspaceAlignment);
  }

  // Moves what the program wrote into the array, unless it wrote it there.
  absl::Status deliver(cuda::Address written, const Array& array) const {
    const size_t bytes = array.type().byte_size();
    const std::shared_ptr<Block> block = gpu_.block_of(array);
    if (block == nullptr) return gpu_.read({array.data(), bytes}, written);
    return block->address() == written ? absl::OkStatus()
                                       : gpu_.copy(block->address(), written, bytes);
  }

  Binding& binding_for(const Placement& placement) const {
    const auto found =
        std::ranges::find(bindings_, placement, &std::pair<Placement, Binding>::first);
    if (found != bindings_.end()) {
      bindings_.splice(bindings_.begin(), bindings_, found);
      return found->second;
    }
    if (bindings_.size() == kMaxBindings) bindings_.pop_back();
    Binding& binding = bindings_.emplace_front(placement, Binding()).second;
    binding.addresses.workspace = placement.arena + workspace_offset();
    for (int id : program_.slots) {
      const auto [space, position, bytes] = program_.buffers[id];
      binding.addresses.slots.push_back(space == Space::arena      ? placement.arena + position
                                        : space == Space::constant ? constants_[position]->address()
                                        : space == Space::argument ? placement.arguments[position]
                                                                   : placement.results[position]);
    }
    return binding;
  }

  absl::Status execute(Binding& binding, Communicator* ranks) const {
    const bool with_graphs = with_graphs_ && !profiler::is_on();
    if (ranks == nullptr) return take_steps(binding, with_graphs);
    WEFT_ASSIGN_OR_RETURN(Clique* const clique, Clique::of(gpu_, *ranks));
    binding.addresses.clique = clique;
    if (!std::exchange(has_library_kernels_, true))
      load_library_kernels(gpu_, tree_.commands, binding.addresses);
    int64_t no_graphs = -1;
    WEFT_ASSIGN_OR_RETURN(
        const bool graphs_match,
        clique->begin_call(*tree_.collective, with_graphs ? binding.graphs_since : no_graphs,
                           options_.rank_timeout));
    if (with_graphs && !graphs_match) {
      binding.segments.clear();
      binding.has_run = false;
    }
    return clique->end_call(take_steps_together(*clique, binding, with_graphs && graphs_match));
  }

  absl::Status take_steps_together(Clique& clique, Binding& binding, bool with_graphs) const {
    if (with_graphs) {
      WEFT_ASSIGN_OR_RETURN(const bool has_recorded, record_ahead(gpu_, tree_.commands, binding));
      if (has_recorded) WEFT_RETURN_IF_ERROR(clique.meet());
      binding.has_run = true;
    }
    return take_steps(binding, with_graphs);
  }

  absl::Status take_steps(Binding& binding, bool with_graphs) const {
    if (!with_graphs && profiler::is_on()) return execute_timed(binding);
    return with_graphs ? run_with_graphs(gpu_, tree_.commands, binding)
                       : run_step_by_step(gpu_, tree_.commands, binding);
  }

  // The body of a conditional node may hold no events, so a profiled call has no graphs.
  absl::Status execute_timed(Binding& binding) const {
    if (subject_ == nullptr)
      subject_ = profiler::make_subject(
          program_.step_infos(), profiler::describe_settings(options_), 0, gpu_.description());
    StepTimer timer(gpu_, tree_.step_count);
    WEFT_RETURN_IF_ERROR(run_step_by_step(gpu_, tree_.commands, binding, &timer));
    WEFT_RETURN_IF_ERROR(timer.collect());
    profiler::record_call(subject_, timer.times());
    return absl::OkStatus();
  }

  // Runs on a guarded copy of every buffer, the caller's included.
  absl::Status run_guarded(std::span<const Array> arguments, std::span<const Array> results,
                           Communicator* ranks) const {
    const auto original_of = [&](const Buffer& buffer) -> const Array* {
      if (buffer.space == Space::arena || buffer.bytes == 0) return nullptr;
      if (buffer.space == Space::constant) return &program_.constants[buffer.position];
      return &(buffer.space == Space::result ? results : arguments)[buffer.position];
    };
    GuardedMemory memory(gpu_, gpu_.is_simulated() ? 0 : kGuardMarginBytes);
    std::vector<cuda::Address> copies;
    for (const Buffer& buffer : program_.buffers) {
      WEFT_ASSIGN_OR_RETURN(copies.emplace_back(), memory.allocate(buffer.bytes));
      if (const Array* original = original_of(buffer); original && buffer.space != Space::result) {
        WEFT_RETURN_IF_ERROR(gpu_.write(copies.back(), *original));
      }
    }
    Binding binding;
    for (int id : program_.slots) binding.addresses.slots.push_back(copies[id]);
    WEFT_ASSIGN_OR_RETURN(binding.addresses.workspace, memory.allocate(tree_.workspace_bytes));
    WEFT_RETURN_IF_ERROR(execute(binding, ranks));
    WEFT_RETURN_IF_ERROR(memory.check_margins());

    for (size_t id = 0; id < copies.size(); ++id) {
      const Buffer& buffer = program_.buffers[id];
      const Array* original = original_of(buffer);
      if (original == nullptr) continue;
      if (buffer.space == Space::result ||
          (buffer.space == Space::argument && signature().arguments[buffer.position].overwritten)) {
        WEFT_RETURN_IF_ERROR(deliver(copies[id], *original));
        continue;
      }
      WEFT_RETURN_IF_ERROR(original->fetch());
      WEFT_ASSIGN_OR_RETURN(const auto found, memory.read(copies[id], buffer.bytes));
      if (!std::equal(found.begin(), found.end(), original->data())) {
        return absl::InternalError("the program wrote to a buffer that it may only read");
      }
    }
    return absl::OkStatus();
  }

  Gpu& gpu_;
  Communicators& communicators_;
  const Program& program_ = program();
  const Options options_;
  const int thread_rank_ = device_of_thread();
  bool with_graphs_ = false;
  CommandTree tree_;
  std::vector<std::shared_ptr<Block>> constants_;

  // The GPU's turn guards these.
  mutable bool has_library_kernels_ = false;
  mutable FixedSlots fixed_slots_;
  mutable std::list<std::pair<Placement, Binding>> bindings_;  // The last used is first.
  mutable std::shared_ptr<const profiler::Subject> subject_;
};

// The driver compiles PTX for the GPU that it names, and for every later one.
absl::Status require_target(const Gpu& gpu, const Program& program) {
  if (gpu.is_simulated()) return require_features(program.target, program.features);
  if (int needed = 0; absl::SimpleAtoi(absl::StripPrefix(program.target, "sm_"), &needed) &&
                      needed > gpu.compute_capability()) {
    return absl::UnimplementedError(absl::StrCat("the program was compiled for ", program.target,
                                                 ", and the ", gpu.name(), " is sm_",
                                                 gpu.compute_capability()));
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<std::shared_ptr<LocalExecutable>> load_executable(Program program,
                                                                 const Options& options, Gpu& gpu,
                                                                 Communicators& communicators) {
  WEFT_RETURN_IF_ERROR(require_target(gpu, program));
  auto executable =
      std::make_shared<GpuExecutable>(gpu, std::move(program), options, communicators);
  WEFT_RETURN_IF_ERROR(executable->load());
  return executable;
}

}  // namespace weft::gpu
