#pragma once

#include <memory>
#include <span>

#include "absl/status/statusor.h"

#include "weft/runtime/base/thread_pool.h"
#include "weft/runtime/distributed/communicators.h"
#include "weft/runtime/options.h"
#include "weft/runtime/program/program.h"

namespace weft {

// Links the program's code into this process. Of the options, those that concern running apply.
absl::StatusOr<std::shared_ptr<LocalExecutable>> load_cpu_executable(Program program,
                                                                     const Options& options,
                                                                     ThreadPool& pool,
                                                                     Communicators& communicators);

// An executable that can work on memory that no Array describes.
class HostCallable {
 public:
  // Nothing is checked or copied: an overwritten argument is overwritten, and the address of a
  // result that is left in an argument is ignored.
  virtual absl::Status call_at(std::span<void* const> arguments,
                               std::span<void* const> results) const = 0;

 protected:
  ~HostCallable() = default;
};

}  // namespace weft
