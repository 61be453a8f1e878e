// Finds how often a counted while loop runs.

#ifndef WEFT_PASSES_TRIP_COUNT_H_
#define WEFT_PASSES_TRIP_COUNT_H_

#include "weft/ir/builder.h"

namespace weft::passes {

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

}  // namespace weft::passes

#endif  // WEFT_PASSES_TRIP_COUNT_H_
