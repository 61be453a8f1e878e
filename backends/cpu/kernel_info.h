#ifndef WEFT_BACKENDS_CPU_KERNEL_INFO_H_
#define WEFT_BACKENDS_CPU_KERNEL_INFO_H_

#include "weft/backends/cpu/kernel_plan.h"
#include "weft/runtime/program.h"

namespace weft {

// Fills in the arithmetic, the memory traffic and the matmul of one launch, for profiles.
void count_work(const KernelPlan& plan, KernelInfo& info);

}  // namespace weft

#endif  // WEFT_BACKENDS_CPU_KERNEL_INFO_H_
