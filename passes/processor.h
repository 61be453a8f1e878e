// What the passes need to know of the processor that kernels will run on.

#ifndef WEFT_PASSES_PROCESSOR_H_
#define WEFT_PASSES_PROCESSOR_H_

#include <cstdint>

#include "weft/runtime/options.h"

namespace weft {

struct Processor {
  static const Processor& of(const Options& options);

  bool is_gpu;
  // What a row of a kernel may hold between its stages.
  int64_t row_bytes;
  // A merge may not leave a large kernel fewer independent rows than this.
  int64_t min_parallel_rows;
};

inline const Processor& Processor::of(const Options& options) {
  // A row stays in a core's second-level cache, or in a block's shared memory.
  static constexpr Processor kCpu{.is_gpu = false, .row_bytes = 512 << 10, .min_parallel_rows = 8};
  static constexpr Processor kGpu{.is_gpu = true, .row_bytes = 64 << 10, .min_parallel_rows = 64};
  return options.runtime == "gpu" || options.runtime == "gpu-sim" ? kGpu : kCpu;
}

}  // namespace weft

#endif  // WEFT_PASSES_PROCESSOR_H_
