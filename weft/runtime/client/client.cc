#include "weft/runtime/client/client.h"

#include <algorithm>
#include <cstdlib>

#include "absl/strings/numbers.h"

#include "weft/runtime/base/status.h"
#include "weft/runtime/calls/plugins.h"
#include "weft/runtime/client/partitioned.h"
#include "weft/runtime/cpu/executable.h"
#include "weft/runtime/gpu/executable.h"

namespace weft {
namespace {

absl::Status check_names(const StoredEntry& entry, const Signature& signature) {
  const size_t named = entry.arguments.size();
  if (named <= signature.arguments.size() && entry.results.size() == signature.results.size() &&
      std::ranges::equal(entry.captured, std::span(signature.arguments).subspan(named), {},
                         &Array::type, &Signature::Argument::type)) {
    return absl::OkStatus();
  }
  return invalid("the compiled program is damaged: its names do not match its arguments");
}

absl::StatusOr<int> own_gpu(bool simulated) {
  // Asking MPI would wait for every other rank.
  const char* local_rank = std::getenv("OMPI_COMM_WORLD_LOCAL_RANK");
  if (local_rank == nullptr) local_rank = std::getenv("SLURM_LOCALID");
  if (local_rank == nullptr || communicator_of_thread() != nullptr) return device_of_thread();
  WEFT_ASSIGN_OR_RETURN(const int count, gpu::Gpu::count(simulated));
  uint32_t rank = 0;
  // A scheduler may show each rank only its own GPU.
  return count > 0 && absl::SimpleAtoi(local_rank, &rank) ? rank % count : 0;
}

}  // namespace

Client& Client::of_process() {
  static Client& client = *new Client;
  return client;
}

absl::StatusOr<std::shared_ptr<Executable>> Client::load(Program program, const Options& options,
                                                         std::optional<int> device) {
  if (!program.is_well_formed()) return invalid("a step of the program is malformed");
  if (program.partition.devices == 0)
    return load_on_one_device(std::move(program), options, device);
  return load_partitioned(program.partition, options, communicators_, [&](const Options& own) {
    return load_on_one_device(program, own, std::nullopt);
  });
}

absl::StatusOr<std::shared_ptr<LocalExecutable>> Client::load_on_one_device(
    Program program, const Options& options, std::optional<int> device) {
  if (is_gpu_runtime(options.runtime)) {
    WEFT_ASSIGN_OR_RETURN(gpu::Gpu* const chosen, gpu(options.runtime, device));
    return gpu::load_executable(std::move(program), options, *chosen, communicators_);
  }
  ThreadPool& threads = pool(options.threads, device.value_or(device_of_thread()));
  return load_cpu_executable(std::move(program), options, threads, communicators_);
}

absl::StatusOr<LoadedEntry> Client::load_entry(StoredEntry& entry, const Options& running) {
  WEFT_RETURN_IF_ERROR(load_plugins(running));
  WEFT_ASSIGN_OR_RETURN(const Options options, options_of(entry, running));
  WEFT_ASSIGN_OR_RETURN(LoadedEntry loaded, load_or_recompile(entry, options));
  WEFT_RETURN_IF_ERROR(check_names(entry, loaded.executable->signature()));
  return loaded;
}

absl::StatusOr<LoadedEntry> Client::load_or_recompile(StoredEntry& entry, Options options) {
  absl::StatusOr<std::shared_ptr<Executable>> loaded =
      entry.program ? load(*std::exchange(entry.program, {}), options)
                    : absl::UnimplementedError("the program's code is for another version of weft");
  if (loaded.ok()) return LoadedEntry{*std::move(loaded)};
  if (!absl::IsUnimplemented(loaded.status()) || entry.ir.empty()) return loaded.status();
  const std::string cause(loaded.status().message());
  if (&weft_recompiler == nullptr) {
    return absl::UnimplementedError(cause + "; `weft compile` can compile the file again");
  }
  options.target.clear();
  WEFT_ASSIGN_OR_RETURN(auto executable, weft_recompiler.compile(entry.ir, options));
  return LoadedEntry{std::move(executable), cause};
}

ThreadPool& Client::pool(int threads, int device) {
  if (threads <= 0) threads = available_cores();
  const std::lock_guard lock(mutex_);
  return pools_.try_emplace({threads, device}, threads).first->second;
}

absl::StatusOr<gpu::Gpu*> Client::gpu(std::string_view runtime, std::optional<int> ordinal) {
  const bool simulated = runtime == "gpu-sim";
  if (!ordinal) {
    WEFT_ASSIGN_OR_RETURN(ordinal, own_gpu(simulated));
  }
  const std::pair key(simulated, *ordinal);
  const std::lock_guard lock(mutex_);
  if (!gpus_.contains(key)) {
    WEFT_ASSIGN_OR_RETURN(std::unique_ptr<gpu::Gpu> opened, gpu::Gpu::open(simulated, *ordinal));
    gpus_[key] = std::move(opened);
  }
  return gpus_[key].get();
}

absl::StatusOr<std::string> Client::describe_device(const Options& options) {
  if (!is_gpu_runtime(options.runtime)) return "";
  WEFT_ASSIGN_OR_RETURN(const gpu::Gpu* chosen, gpu(options.runtime));
  return chosen->description();
}

absl::Status Client::wait_for_gpus() {
  std::unique_lock lock(mutex_);
  const auto open = gpus_;
  lock.unlock();
  for (const auto& [key, each] : open) WEFT_RETURN_IF_ERROR(each->wait());
  return absl::OkStatus();
}

const Program* program_of(const Executable& executable) {
  const auto* loaded = dynamic_cast<const LoadedProgram*>(&one_share_of(executable));
  return loaded != nullptr ? &loaded->program() : nullptr;
}

}  // namespace weft
