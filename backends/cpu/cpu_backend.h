// The `thunk` and `compiled` back ends. They make the same kernels, and differ only in what runs
// the loops and conditionals around them.

#ifndef WEFT_BACKENDS_CPU_CPU_BACKEND_H_
#define WEFT_BACKENDS_CPU_CPU_BACKEND_H_

#include "weft/backends/backend.h"

namespace weft {

std::unique_ptr<Backend> make_thunk_backend();
std::unique_ptr<Backend> make_compiled_backend();

}  // namespace weft

#endif  // WEFT_BACKENDS_CPU_CPU_BACKEND_H_
