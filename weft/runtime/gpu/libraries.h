// NVIDIA's libraries, or the simulator's tables in their place.

#pragma once

#include "weft/runtime/gpu/cuda_api.h"
#include "weft/runtime/gpu/nccl_api.h"

namespace weft::gpu {

// Each is loaded when it is first asked for.
struct Libraries {
  absl::StatusOr<const cuda::Driver*> (*driver)();
  absl::StatusOr<const cuda::Blas*> (*blas)();
  absl::StatusOr<const nccl::Library*> (*nccl)();
};

}  // namespace weft::gpu

// The simulator defines it. Without one, its address is null.
extern "C" [[gnu::weak]] const weft::gpu::Libraries weft_gpu_simulator;
