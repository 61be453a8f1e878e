#ifndef WEFT_RUNTIME_GPU_EXECUTABLE_H_
#define WEFT_RUNTIME_GPU_EXECUTABLE_H_

#include <memory>
#include <optional>

#include "absl/status/statusor.h"

#include "weft/runtime/options.h"
#include "weft/runtime/program.h"

namespace weft::gpu {

inline bool is_gpu_runtime(std::string_view runtime) {
  return runtime == "gpu" || runtime == "gpu-sim";
}

// Loads the program onto a GPU, which for "gpu-sim" is a simulated one. Of the options, those that
// concern running apply. The GPU is that of this thread's rank, unless `ordinal` names another.
absl::StatusOr<std::shared_ptr<Executable>> load_executable(Program program, const Options& options,
                                                            std::optional<int> ordinal = {});

// Of this rank's GPU: 80, 90 and so on. Without one, the error is a line that says so.
absl::StatusOr<int> compute_capability();

// Device::description() of the GPU that these options choose. Empty if they choose none.
absl::StatusOr<std::string> describe_device(const Options& options);

// For a clock on the host: waits for all that has been given to any GPU.
absl::Status wait_for_all();

}  // namespace weft::gpu

#endif  // WEFT_RUNTIME_GPU_EXECUTABLE_H_
