// Horizontal fusion: a run of kernels that do not depend on each other, such as an optimizer's
// update of each tensor, becomes one parallel launch. Threads then meet once, and small tensors are
// shared out like the parts of a large one.

#ifndef WEFT_BACKENDS_CPU_HORIZONTAL_H_
#define WEFT_BACKENDS_CPU_HORIZONTAL_H_

#include "weft/backends/cpu/program_builder.h"

namespace weft {

// `steps` belong to the outline's program, and their slots follow one another.
void merge_independent_launches(std::vector<Step>& steps,
                                llvm::function_ref<bool(const Step&)> may_merge,
                                ProgramOutline& outline);

}  // namespace weft

#endif  // WEFT_BACKENDS_CPU_HORIZONTAL_H_
