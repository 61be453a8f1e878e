// The two ways down from a gpu.module: to PTX, and to host code for the simulator.

#pragma once

#include "weft/backends/emit/llvm_code.h"

namespace weft::gpu {

// `architecture` is sm_80 or a later one.
absl::StatusOr<GeneratedCode> generate_ptx(const std::string& architecture, const Options& options,
                                           DefineFunctions kernels);

absl::StatusOr<GeneratedCode> generate_simulated_code(const Machine& host, const Options& options,
                                                      DefineFunctions kernels);

}  // namespace weft::gpu
