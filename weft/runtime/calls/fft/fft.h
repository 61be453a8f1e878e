#pragma once

#include "weft/runtime/calls/registry.h"

namespace weft {

// stablehlo.fft over the last `rank` dimensions. The types say whether a side is real, and the
// attribute `inverse` gives the direction.
inline constexpr char kFftCall[] = "weft.fft";

absl::StatusOr<Handler> bind_fft(const Step& step, const Step::Call& call, Device*);

}  // namespace weft
