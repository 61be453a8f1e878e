// The owner of all that programs run on: thread pools, GPUs and communicators.

#pragma once

#include <map>
#include <memory>
#include <optional>

#include "weft/runtime/base/thread_pool.h"
#include "weft/runtime/distributed/communicators.h"
#include "weft/runtime/program/code_flags.h"

namespace weft {

namespace gpu {
class Gpu;
}

inline bool is_gpu_runtime(std::string_view runtime) {
  return runtime == "gpu" || runtime == "gpu-sim";
}

struct LoadedEntry {
  std::shared_ptr<Executable> executable;
  std::string recompiled_because;  // Empty if the stored code runs.
};

// Several threads may use it at once.
class Client {
 public:
  // It is never destroyed, since a static object's destructor may still run a program.
  static Client& of_process();

  // On the runtime that `options` name. An UnimplementedError says that this code does not suit
  // this machine or this weft, though other code for the same graph would. A program that is not
  // partitioned goes to this thread's device, unless `device` names another.
  absl::StatusOr<std::shared_ptr<Executable>> load(Program program, const Options& options,
                                                   std::optional<int> device = {});
  // If the entry's code does not suit and the compiler is linked, compiles its IR for this machine.
  // Its program is moved out.
  absl::StatusOr<LoadedEntry> load_entry(StoredEntry& entry, const Options& running);

  Communicators& communicators() { return communicators_; }

  // By default, the one for this thread's rank: among --devices, or among mpirun's processes on
  // this machine. Without a GPU, the error is a line that says so.
  absl::StatusOr<gpu::Gpu*> gpu(std::string_view runtime, std::optional<int> ordinal = {});
  // Device::description() of the GPU that these options choose. Empty if they choose none.
  absl::StatusOr<std::string> describe_device(const Options& options);
  // For a clock on the host: waits for all that has been given to any GPU.
  absl::Status wait_for_gpus();

 private:
  Client() = default;

  ThreadPool& pool(int threads, int device);
  absl::StatusOr<std::shared_ptr<LocalExecutable>> load_on_one_device(Program program,
                                                                      const Options& options,
                                                                      std::optional<int> device);
  absl::StatusOr<LoadedEntry> load_or_recompile(StoredEntry& entry, Options options);

  Communicators communicators_;
  Mutex mutex_;
  std::map<std::pair<int, int>, ThreadPool> pools_;                 // By threads and device.
  std::map<std::pair<bool, int>, std::shared_ptr<gpu::Gpu>> gpus_;  // By simulation and ordinal.
};

// What `executable` was loaded from; null if it is of another kind.
const Program* program_of(const Executable& executable);

// The one way from the runtime to the compiler.
struct Recompiler {
  absl::StatusOr<std::shared_ptr<Executable>> (*compile)(const std::string& ir,
                                                         const Options& options);
};

}  // namespace weft

// The compiler defines it. Without one, its address is null.
extern "C" [[gnu::weak]] const weft::Recompiler weft_recompiler;
