#pragma once

#include <span>
#include <vector>

#include "weft/runtime/cpu/thunk.h"

namespace weft {

// For each step, the earlier ones that it must wait for, in order: those that write what it
// touches, or read what it writes. Some that follow from the others are left out.
std::vector<std::vector<int>> find_dependencies(const Program& program,
                                                std::span<const Step> steps);

// Runs each of `thunks`, one for each step, once its dependencies are done.
ThunkPointer make_thunk_graph(const Program& program, std::span<const Step> steps,
                              std::vector<ThunkPointer> thunks);

}  // namespace weft
