// What GPU kernels and the runtime agree on.
//
// A kernel has one parameter: its step's slots, as an array of 64-bit device addresses passed by
// value. Its grid and its blocks have one dimension, and all of its shared memory is dynamic.
//
// The `text` of a loop or a conditional names a kernel of one thread, which steers a conditional
// graph node. Its slots are the step's own, and then the node's handle. It sets the handle to the
// predicate, or to the number of the branch that the index selects.
//
// For `gpu`, a program's objects are PTX. For `gpu-sim` they are ELF objects for the host, in which
// a kernel is a `void(const void* slots)` that does the work of one thread, and calls the functions
// below for whatever a GPU would do itself.

#pragma once

#include <cstdint>

namespace weft::gpu {

inline constexpr int kWarpSize = 32;
// Each buffer starts at a multiple of this, so that kernels can move as many bytes at once.
inline constexpr int64_t kBufferAlignment = 16;
// CUDA's limit on a kernel's parameters is 32,764 bytes, from version 12.1.
inline constexpr int kMaxSlots = 32764 / sizeof(uint64_t);
// What a block may have on every GPU from sm_80 on.
inline constexpr int64_t kPortableSharedBytes = 99 << 10;

// What tensor cores multiply.
enum class MmaForm : int32_t { bf16, f16, tf32 };

// void (i64 handle, i32 value), on a GPU and in the simulator.
inline constexpr char kSetConditionalImport[] = "cudaGraphSetConditional";

namespace sim {

// i32 ()
inline constexpr char kThreadIdImport[] = "weft_sim_thread_id_v1";
inline constexpr char kBlockIdImport[] = "weft_sim_block_id_v1";
// void* (): the block's shared memory.
inline constexpr char kSharedMemoryImport[] = "weft_sim_shared_memory_v1";
// void (): waits for every thread of the block.
inline constexpr char kBarrierImport[] = "weft_sim_barrier_v1";
// i32 (i32 value, i32 distance): the value of the lane whose number is this one's xor `distance`.
// All the lanes of the warp must call it.
inline constexpr char kShuffleImport[] = "weft_sim_shuffle_xor_v1";
// void (i32 form, void* registers): mma.sync. `registers` are this lane's four of A, two of B and
// four of C, which the result replaces. All the lanes of the warp must call it, and the next.
inline constexpr char kMmaImport[] = "weft_sim_mma_v1";
// void (void* row, i32 transposes, void* registers): ldmatrix of four matrices.
inline constexpr char kLoadMatricesImport[] = "weft_sim_load_matrices_v1";
// void (void* to, void* from, i32 bytes): cp.async of 16 bytes, of which all after `bytes` are
// zero.
inline constexpr char kCopyAsyncImport[] = "weft_sim_copy_async_v1";
// void (): cp.async.wait_all.
inline constexpr char kAwaitCopiesImport[] = "weft_sim_await_copies_v1";
// f32 (f32): ex2.approx.ftz.
inline constexpr char kExp2Import[] = "weft_sim_exp2_v1";
// i32 (f32): cvt.rna.tf32.
inline constexpr char kToTf32Import[] = "weft_sim_to_tf32_v1";
// void* (void* address, i32 bytes, i32 alignment, i32 writes): where to make an access to global or
// shared memory. One that is out of bounds or misaligned fails the launch.
inline constexpr char kAccessImport[] = "weft_sim_access_v1";

}  // namespace sim
}  // namespace weft::gpu
