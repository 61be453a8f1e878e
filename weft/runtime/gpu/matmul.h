// The call of cuBLASLt.

#pragma once

#include "weft/runtime/calls/registry.h"

namespace weft::gpu {

absl::StatusOr<Handler> bind_matmul(const Step& step, const Step::Call& call, Device* device);

}  // namespace weft::gpu
