#pragma once

#include "weft/runtime/calls/registry.h"

namespace weft {

// Gives a u64[2] that no earlier call in this process got: the state behind stablehlo.rng.
inline constexpr char kSeedCall[] = "weft.seed";

absl::StatusOr<Handler> bind_seed(const Step& step, const Step::Call& call, Device*);

}  // namespace weft
