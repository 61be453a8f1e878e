// The `thunk` and `compiled` back ends. They make the same kernels, and differ only in what runs
// the loops and conditionals around them.

#pragma once

#include "weft/backends/backend.h"

namespace weft {

std::unique_ptr<Backend> make_thunk_backend();
std::unique_ptr<Backend> make_compiled_backend();

}  // namespace weft
