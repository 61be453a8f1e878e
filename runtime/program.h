// What a back end hands to the runtime: code, a plan for memory, and the steps to take.
// Plain data, so that the compiler and the runtime meet nowhere else.

#ifndef WEFT_RUNTIME_PROGRAM_H_
#define WEFT_RUNTIME_PROGRAM_H_

#include <cstdint>
#include <string>
#include <vector>

#include "weft/runtime/collective.h"
#include "weft/runtime/executable.h"

namespace weft {

struct Buffer {
  enum class Space : uint8_t { argument, result, constant, arena };

  Space space;
  int64_t position;  // The offset in the arena, or else an index.
  int64_t bytes;
};

// What the compiler knows of one launch, for profiles.
struct KernelInfo {
  std::string name;    // Launches of equal kernels have the same.
  std::string result;  // The type of its largest result.
  std::string scope;
  bool backward = false;
  int64_t flops = 0;
  int64_t bytes = 0;   // That it reads and writes.
  std::string matmul;  // If it has one: whose code multiplies, and in what precision.
};

// result = lhs x rhs + residual + bias, for each matrix of a batch, summed in f32 or f64. The
// result and the residual are [batch, m, n] in row-major order, and the bias is [n].
struct Matmul {
  // A matrix within a buffer, in elements.
  struct Operand {
    int64_t offset = 0;
    int64_t batch_stride = 0;
    int64_t stride = 0;  // Between rows or, if it is transposed, between columns.
    bool transposed = false;
  };
  enum class Precision : uint8_t { highest, tf32, bf16 };  // Of f32 operands.

  int64_t batch = 1, m = 0, n = 0, k = 0;
  Operand lhs, rhs;
  DType operand_dtype = f32, result_dtype = f32;
  Precision precision = Precision::highest;
  bool has_residual = false, has_bias = false;  // Both have the result's dtype.
};

// Each step finds the addresses of its buffers side by side in one table of slots, which is filled
// before the call. So a launch passes one pointer, and builds nothing.
struct Step {
  enum class Kind : uint8_t {
    kernel,       // Slots: operands, then results.
    copy,         // Slots: source, destination.
    loop,         // Slot: the predicate. Bodies: condition, body.
    conditional,  // Slot: the i32 index. Bodies: one for each branch.
    print,        // Slots: the tensors that `text` formats.
    check,        // Slots: the predicate, then tensors. If it is false, the call fails with `text`.
    matmul,       // On a GPU. Slots: lhs, rhs, the residual and the bias if there are any, result.
    collective,   // Slots: tensors of `types`, then a result for each.
    await,        // Slots: all that an earlier collective, which overlaps, reads and writes.
    custom,       // Slots: operands, then results, of `types`. Calls the host kernel named `text`.
  };

  Kind kind;
  int first_slot = 0;
  int read_slots = 0;
  int written_slots = 0;
  std::string text;   // For a kernel, its symbol.
  int64_t tasks = 1;  // A kernel with several is shared between threads. On a GPU, they are blocks.
  std::vector<ArrayType> types;
  std::vector<std::vector<Step>> bodies;
  KernelInfo info;
  Collective collective;

  // The rest concerns GPUs.
  int64_t block_threads = 0;
  int64_t shared_bytes = 0;
  int64_t trips = -1;  // Of a loop, if they are known.
  Matmul matmul;
};

struct Program {
  Signature signature;
  ProgramStats stats;
  std::vector<Buffer> buffers;
  std::vector<int> slots;  // A buffer for each.
  std::vector<Array> constants;
  int64_t arena_bytes = 0;
  int64_t scratch_bytes = 0;  // For each thread.
  std::vector<std::string> objects;
  std::vector<Step> steps;
  // If set, this function takes the steps, and only those that it hands back are interpreted.
  std::string entry;
  Partition partition;
  std::string target;                 // The processor that the code was tuned for.
  std::vector<std::string> features;  // Those of cpu_features.h that the code may use.
};

}  // namespace weft

#endif  // WEFT_RUNTIME_PROGRAM_H_
