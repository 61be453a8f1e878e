// What a program's call steps run: libraries, plug-ins' kernels, prints and checks.

#pragma once

#include <functional>

#include "weft/runtime/base/thread_pool.h"
#include "weft/runtime/program/program.h"

namespace weft {

// A program on a GPU runs what only the host has, on copies of its buffers.
enum class Platform : uint8_t { host, gpu };

// Runs `job` on parts of [0, tasks): on the pool's threads or, without one, on this.
void share(ThreadPool* pool, int64_t tasks,
           absl::FunctionRef<void(int64_t begin, int64_t end)> job);

// One call step of one loaded program, ready to run. Several threads may be in it at once.
struct Handler {
  struct Frame {
    void* const* buffers;     // Those of the step's slots.
    void* scratch = nullptr;  // These two are a GPU's.
    void* stream = nullptr;
    ThreadPool* pool = nullptr;  // The host's threads, if it may share its work.
  };

  std::function<absl::Status(const Frame&)> run;
  int64_t scratch_bytes = 0;
  int64_t launches = 1;  // That it queues on a GPU.
};

// Checks a step, whose action is `call`, and does what can be done once. The handler may refer to
// both. `device` is null for the host.
using Binder = std::function<absl::StatusOr<Handler>(const Step& step, const Step::Call& call,
                                                     Device* device)>;

// Fails if the name is taken.
absl::Status register_call(Platform platform, const std::string& name, Binder binder);
// It lives until the process ends.
absl::StatusOr<const Binder*> find_call(Platform platform, const std::string& name);

absl::StatusOr<Handler> bind_on_host(const Step& step);
// For a caller that has arrays rather than slots.
absl::Status run_on_arrays(const Handler& handler, std::span<const Array> operands,
                           std::span<const Array> results);

}  // namespace weft
