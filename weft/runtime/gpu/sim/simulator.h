// GPUs that are simulated on the host, behind the same tables as NVIDIA's libraries.
//
// They are strict where a real one might let a mistake pass. Their memory is poisoned, and the host
// cannot follow its addresses. Nothing that is queued runs until somebody waits for it. Whatever
// CUDA's documentation forbids is an error, whose text says what was wrong.

#pragma once

#include <string>

#include "weft/runtime/gpu/cuda_api.h"
#include "weft/runtime/gpu/kernel_abi.h"
#include "weft/runtime/gpu/nccl_api.h"

namespace weft::gpu::sim {

inline constexpr int kDeviceCount = 8;

const cuda::Driver& driver();
const cuda::Blas& blas();
const nccl::Library& nccl();

// What the host has asked of a device.
struct Counters {
  int64_t launches = 0;  // Of kernels and matmuls, outside graphs.
  int64_t graph_launches = 0;
  int64_t graphs_built = 0;
  int64_t uploads = 0, uploaded_bytes = 0, downloads = 0;
  int64_t device_copies = 0;  // Outside graphs.
  int64_t waits = 0;
  int64_t idle_waits = 0;   // Those that leave the stream with nothing to do.
  int64_t allocations = 0;  // Of its memory, and of pinned memory.
  int64_t collectives = 0;  // Calls of NCCL that ran, within graphs too.
  int64_t collective_bytes = 0;
  int64_t misaligned_matmuls = 0;  // Of narrow types, which are kept off the fast kernels.
  int64_t kernels_run = 0;         // Matmuls too, and within graphs too.

  Counters operator-(const Counters& earlier) const;
};
Counters counters(int ordinal = 0);

// The rest is for tests.

struct Limits {
  int64_t memory_bytes = 0;  // 0: the host's.
  bool has_conditional_nodes = true;
  bool has_epilogues = true;  // Otherwise cuBLASLt's heuristic finds no kernel for a bias.
};
void set_limits(const Limits& limits, int ordinal = 0);
// A real GPU needs a new process after a fault.
void forget_fault(int ordinal = 0);

// A module whose image is this text has the kernels that were defined so far.
inline constexpr char kDefinedKernels[] = "the kernels of define_kernel";
using Kernel = void(const void* slots);
void define_kernel(const std::string& name, Kernel* kernel);

// What kernels call, as kernel_abi.h describes it.
int32_t thread_id();
int32_t block_id();
void* shared_memory();
void barrier();
int32_t shuffle_xor(int32_t value, int32_t distance);
void mma(MmaForm form, int32_t* registers);
void load_matrices(void* row, int32_t transposes, int32_t* registers);
void copy_async(void* to, void* from, int32_t bytes);
void await_copies();
void* access(void* address, int32_t bytes, int32_t alignment, int32_t writes);
void set_conditional(cuda::ConditionalHandle handle, int32_t value);

}  // namespace weft::gpu::sim
