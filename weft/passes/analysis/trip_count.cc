#include "weft/passes/analysis/trip_count.h"

#include <cmath>

#include "weft/passes/analysis/dataflow.h"

namespace weft {

using namespace ir;
using namespace stablehlo;
using mlir::Operation;
using mlir::Value;

bool fits(Number value, DType dtype) {
  return value >= identity_of(Combiner::kMax, dtype) && value <= identity_of(Combiner::kMin, dtype);
}

std::optional<Number> integer_constant(Value value) {
  if (rank_of(value) != 0 || !is_integer(dtype_of(value))) return std::nullopt;
  if (auto convert = value.getDefiningOp<ConvertOp>()) {
    const std::optional<Number> inner = integer_constant(convert.getOperand());
    return inner && fits(*inner, dtype_of(value)) ? inner : std::nullopt;
  }
  return splat_value(value);
}

std::optional<Linear> counter_at(WhileOp loop, size_t carry) {
  const std::optional<Number> start = integer_constant(loop->getOperand(carry));
  Operation* update = returned_by(loop.getBody())[carry].getDefiningOp();
  if (!start || !llvm::isa_and_present<AddOp, SubtractOp>(update)) return std::nullopt;
  const Value counter = loop.getBody().getArgument(carry);
  const bool is_add = llvm::isa<AddOp>(update), is_first = update->getOperand(0) == counter;
  if (!is_first && (!is_add || update->getOperand(1) != counter)) return std::nullopt;
  const std::optional<Number> step = integer_constant(update->getOperand(is_first ? 1 : 0));
  if (!step) return std::nullopt;
  return Linear{*start, is_add ? *step : -*step};
}

std::optional<int64_t> trip_count(WhileOp loop) {
  using enum ComparisonDirection;
  auto test = returned_by(loop.getCond())[0].getDefiningOp<CompareOp>();
  if (!test || test.getComparisonDirection() == EQ || test.getComparisonDirection() == NE)
    return std::nullopt;
  for (Operation& op : loop.getCond().front()) {
    if (!effects_of(&op).empty()) return std::nullopt;
  }
  const bool counter_is_first = !integer_constant(test.getLhs());
  auto carry = llvm::dyn_cast<mlir::BlockArgument>(test.getOperand(counter_is_first ? 0 : 1));
  const std::optional<Number> bound = integer_constant(test.getOperand(counter_is_first ? 1 : 0));
  if (!bound || !carry || carry.getParentRegion() != &loop.getCond()) return std::nullopt;
  const std::optional<Linear> counter = counter_at(loop, carry.getArgNumber());
  if (!counter) return std::nullopt;

  const ComparisonDirection direction = test.getComparisonDirection();
  const Number sign = (direction == LT || direction == LE) == counter_is_first ? 1 : -1;
  const Number distance = sign * (*bound - counter->start) + (direction == LE || direction == GE);
  // Up to here the division below is exact enough, and no loop that ends runs longer.
  if (sign * counter->step <= 0 || distance > kMaxElements) return std::nullopt;
  const Number count = std::max<Number>(std::ceil(distance / (sign * counter->step)), 0);
  if (!fits(counter->at(count), dtype_of(carry))) return std::nullopt;
  return static_cast<int64_t>(count);
}

constexpr llvm::StringLiteral kTripsAttribute = "weft.trips";

void note_trip_counts(mlir::ModuleOp module) {
  module.walk([](stablehlo::WhileOp loop) {
    loop->removeAttr(kTripsAttribute);  // A dump that is run again may have been edited.
    if (const std::optional<int64_t> trips = trip_count(loop))
      loop->setAttr(kTripsAttribute, mlir::Builder(loop).getI64IntegerAttr(*trips));
  });
}

std::optional<int64_t> noted_trip_count(mlir::Operation* loop) {
  const auto trips = loop->getAttrOfType<mlir::IntegerAttr>(kTripsAttribute);
  return trips ? std::optional(trips.getInt()) : std::nullopt;
}

}  // namespace weft
