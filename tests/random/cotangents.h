// Facts about gradients, from those about the values that they pass through.

#pragma once

#include <optional>
#include <vector>

#include "tests/random/facts.h"
#include "weft/ir/ops.h"

namespace weft::random_programs {

using KnownFacts = llvm::DenseMap<mlir::Value, Facts>;

// For each of `watched`, which are in the block of `output`. Nothing if the output depends on none
// of them, or if a gradient has no useful bound on its error.
std::optional<std::vector<Facts>> cotangent_facts(mlir::Value output, const Facts& seed,
                                                  mlir::ValueRange watched,
                                                  const KnownFacts& known);

}  // namespace weft::random_programs
