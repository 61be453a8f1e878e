// Finds how often a counted while loop runs.

#pragma once

#include "weft/ir/builder.h"

namespace weft {

// An integer that is start + step * (the number of steps taken).
struct Linear {
  ir::Number start, step;

  ir::Number at(ir::Number steps) const { return start + step * steps; }
};

bool fits(ir::Number value, DType dtype);
std::optional<ir::Number> integer_constant(mlir::Value value);

// A carry that starts at a constant and moves by a constant.
std::optional<Linear> counter_at(stablehlo::WhileOp loop, size_t carry);

// Nothing if that depends on data, or if the condition has side effects.
std::optional<int64_t> trip_count(stablehlo::WhileOp loop);

// Fusion hides the counters, so the counts are noted on the loops before it.
void note_trip_counts(mlir::ModuleOp module);
std::optional<int64_t> noted_trip_count(mlir::Operation* loop);

}  // namespace weft
