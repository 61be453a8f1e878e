#pragma once

#include "weft/runtime/calls/registry.h"

namespace weft {

// Takes keys of u32 or u64 as [lines, length], and gives [lines, count]: the `count` least of each
// line in ascending order or, if the result is of i32, their positions. Of equal keys, the earlier
// comes first.
inline constexpr char kSortCall[] = "weft.sort";

absl::StatusOr<Handler> bind_sort(const Step& step, const Step::Call& call, Device*);

}  // namespace weft
