#pragma once

#include "weft/runtime/calls/registry.h"

namespace weft {

absl::StatusOr<Handler> bind_print(const Step& step, const Step::Call& call, Device* device);
absl::StatusOr<Handler> bind_check(const Step& step, const Step::Call& call, Device* device);

}  // namespace weft
