#pragma once

#include <memory>

#include "absl/status/statusor.h"

#include "weft/runtime/distributed/communicators.h"
#include "weft/runtime/gpu/gpu.h"
#include "weft/runtime/options.h"
#include "weft/runtime/program/program.h"

namespace weft::gpu {

// Of the options, those that concern running apply.
absl::StatusOr<std::shared_ptr<LocalExecutable>> load_executable(Program program,
                                                                 const Options& options, Gpu& gpu,
                                                                 Communicators& communicators);

}  // namespace weft::gpu
