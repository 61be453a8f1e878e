// The code of a horizontal launch on a CPU. Threads meet once, and small tensors are shared out
// like the parts of a large one.

#pragma once

#include "weft/backends/emit/code_builder.h"
#include "weft/backends/steps/horizontal.h"

namespace weft {

// Tasks are measured in traffic, which is what such kernels spend their time on.
inline constexpr int64_t kDispatchedTaskBytes = 32 << 10;

int64_t dispatched_tasks(llvm::ArrayRef<Family> families);
// Defines a kernel that calls the families' own.
void define_dispatcher(CodeBuilder& b, const std::string& name, llvm::ArrayRef<Family> families);

}  // namespace weft
