#include "weft/runtime/cpu/executable.h"

#include <cstring>
#include <mutex>

#include "weft/runtime/base/cpu_features.h"
#include "weft/runtime/base/float_mode.h"
#include "weft/runtime/base/interrupt.h"
#include "weft/runtime/base/memory.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/calls/onednn.h"
#include "weft/runtime/cpu/imports.h"
#include "weft/runtime/cpu/thunk.h"
#include "weft/runtime/cpu/workspaces.h"
#include "weft/runtime/profiler/profiler.h"

namespace weft {
namespace {

using EntryFunction = int32_t(void* const* slots, Call* call, std::byte* scratch);
using Space = Buffer::Space;

void* address_of(const Array& array) { return array.data(); }
void* address_of(void* address) { return address; }

class CpuExecutable final : public LoadedProgram, public HostCallable {
 public:
  CpuExecutable(Program program, const Options& options, ThreadPool& pool,
                Communicators& communicators)
      : LoadedProgram(std::move(program)),
        pool_(pool),
        communicators_(communicators),
        options_(options),
        communicates_(communicates(program_.steps)),
        guarded_(options.guard_buffers),
        as_graph_(options.thunk_dag && options.runtime == "thunk"),
        settings_(profiler::describe_settings(options)) {}

  absl::Status link(const Options& options) {
    WEFT_RETURN_IF_ERROR(require_features(program_.target, program_.features));
    WEFT_ASSIGN_OR_RETURN(code_, ObjectCode::load(program_.objects, runtime_imports()));
    for (const char* import : {kMatmulImport, kMatmulBf16Import, kMatmulI8Import}) {
      if (code_.imports(import)) WEFT_RETURN_IF_ERROR(load_matmul_library());
    }
    WEFT_ASSIGN_OR_RETURN(
        thunks_, create_thunks(program_, code_, {.threads = pool_.size(), .as_graph = as_graph_}));
    profiler::start_if_asked(options);
    if (options.profile) code_.tell_perf();
    if (!program_.entry.empty()) {
      WEFT_ASSIGN_OR_RETURN(void* entry, code_.find(program_.entry));
      entry_ = reinterpret_cast<EntryFunction*>(entry);
    }
    for (int slot = 0; slot < program_.slots.size(); ++slot) {
      const Buffer& buffer = program_.buffers[program_.slots[slot]];
      if (buffer.space == Space::argument) argument_slots_.emplace_back(slot, buffer.position);
      if (buffer.space == Space::result) result_slots_.emplace_back(slot, buffer.position);
    }
    return absl::OkStatus();
  }

  absl::Status call_at(std::span<void* const> arguments,
                       std::span<void* const> results) const override {
    const profiler::Span running(Activity::running);
    const ScopedFloatMode float_mode;
    return run_on(arguments, results);
  }

 private:
  absl::Status run(std::span<const Array> arguments,
                   std::span<const Array> results) const override {
    return run_on(arguments, results);
  }

  template <typename Places>
  absl::Status run_on(Places arguments, Places results) const {
    if (guarded_) return run_guarded(arguments, results);
    WEFT_ASSIGN_OR_RETURN(Workspace workspace, take_workspace());
    for (const auto& [slot, i] : argument_slots_) workspace.slots[slot] = address_of(arguments[i]);
    for (const auto& [slot, i] : result_slots_) workspace.slots[slot] = address_of(results[i]);
    absl::Status status = execute(workspace);
    idle_.put(std::move(workspace));
    return status;
  }

  int64_t scratch_stride() const {
    return kAlignment + round_up(program_.scratch_bytes, kAlignment);
  }

  int64_t workspace_bytes() const { return program_.arena_bytes + scratch_stride() * pool_.size(); }

  absl::Status execute(Workspace& workspace) const {
    if (const auto* flag = &InterruptScope::flag();
        std::exchange(workspace.interrupt_flag, flag) != flag) {
      for (int thread = 0; thread < pool_.size(); ++thread)
        interrupt_flag_of(workspace.scratch + thread * scratch_stride()) = flag;
    }
    Call call{workspace.slots.data(), workspace.scratch, scratch_stride(), &pool_,
              thunks_.by_step.data()};
    if (communicates_) {
      WEFT_ASSIGN_OR_RETURN(call.communicator, communicators_.current(options_));
    }
    if (profiler::is_on()) {
      execute_timed(call);
    } else if (entry_ != nullptr) {
      entry_(call.slots, &call, call.scratch);
    } else {
      thunks_.root->execute(call);
    }
    if (call.is_interrupted()) call.status = InterruptScope::status();
    return communicates_ ? call.communicator->finish(call.status) : std::move(call.status);
  }

  // Native control flow calls kernels directly, so a profiled call is interpreted instead.
  void execute_timed(Call& call) const {
    std::call_once(timed_once_, [&] {
      timed_thunks_ = *create_thunks(
          program_, code_, {.threads = pool_.size(), .as_graph = as_graph_, .timed = true});
      subject_ = profiler::make_subject(program_.step_infos(), settings_, pool_.size());
    });
    std::vector<StepTimes> times(timed_thunks_.by_step.size());
    call.times = times.data();
    timed_thunks_.root->execute(call);
    profiler::record_call(subject_, times);
  }

  absl::StatusOr<Workspace> take_workspace() const {
    if (std::optional<Workspace> idle = idle_.take()) return *std::move(idle);
    absl::StatusOr<std::shared_ptr<std::byte>> memory = allocate_memory(workspace_bytes());
    if (!memory.ok()) {
      IdleWorkspaces::free_large();
      memory = allocate_memory(workspace_bytes());
    }
    Workspace workspace;
    WEFT_ASSIGN_OR_RETURN(workspace.memory.emplace_back(), std::move(memory));
    std::byte* arena = workspace.memory.back().get();
    workspace.scratch = arena + program_.arena_bytes + kAlignment;
    for (int id : program_.slots) {
      const Buffer& buffer = program_.buffers[id];
      workspace.slots.push_back(buffer.space == Space::arena ? arena + buffer.position
                                : buffer.space == Space::constant
                                    ? program_.constants[buffer.position].data()
                                    : nullptr);
    }
    return workspace;
  }

  // Runs on a guarded copy of every buffer, the caller's included.
  template <typename Places>
  absl::Status run_guarded(Places arguments, Places results) const {
    const auto original_of = [&](const Buffer& buffer) -> void* {
      if (buffer.space == Space::arena || buffer.bytes == 0) return nullptr;
      if (buffer.space == Space::constant) return program_.constants[buffer.position].data();
      return address_of((buffer.space == Space::result ? results : arguments)[buffer.position]);
    };
    Workspace workspace;
    for (const Buffer& buffer : program_.buffers) {
      WEFT_ASSIGN_OR_RETURN(workspace.memory.emplace_back(), allocate_guarded_memory(buffer.bytes));
      if (void* original = original_of(buffer); original && buffer.space != Space::result) {
        std::memcpy(workspace.memory.back().get(), original, buffer.bytes);
      }
    }
    WEFT_ASSIGN_OR_RETURN(workspace.memory.emplace_back(),
                          allocate_guarded_memory(scratch_stride() * pool_.size()));
    workspace.scratch = workspace.memory.back().get() + kAlignment;
    for (int id : program_.slots) workspace.slots.push_back(workspace.memory[id].get());
    WEFT_RETURN_IF_ERROR(execute(workspace));

    for (size_t id = 0; id < program_.buffers.size(); ++id) {
      const Buffer& buffer = program_.buffers[id];
      void* original = original_of(buffer);
      if (original == nullptr) continue;
      if (buffer.space == Space::result ||
          (buffer.space == Space::argument && signature().arguments[buffer.position].overwritten)) {
        std::memcpy(original, workspace.memory[id].get(), buffer.bytes);
      } else if (std::memcmp(original, workspace.memory[id].get(), buffer.bytes) != 0) {
        return absl::InternalError("the program wrote to a buffer that it may only read");
      }
    }
    return absl::OkStatus();
  }

  const Program& program_ = program();
  ThreadPool& pool_;
  Communicators& communicators_;
  const Options options_;
  const bool communicates_, guarded_, as_graph_;
  const std::string settings_;
  ObjectCode code_;
  ThunkTree thunks_;
  EntryFunction* entry_ = nullptr;
  std::vector<std::pair<int, int>> argument_slots_, result_slots_;

  mutable std::once_flag timed_once_;
  mutable ThunkTree timed_thunks_;
  mutable std::shared_ptr<const profiler::Subject> subject_;

  mutable IdleWorkspaces idle_{workspace_bytes()};
};

}  // namespace

absl::StatusOr<std::shared_ptr<LocalExecutable>> load_cpu_executable(Program program,
                                                                     const Options& options,
                                                                     ThreadPool& pool,
                                                                     Communicators& communicators) {
  auto executable =
      std::make_shared<CpuExecutable>(std::move(program), options, pool, communicators);
  WEFT_RETURN_IF_ERROR(executable->link(options));
  return executable;
}

}  // namespace weft
