#include "weft/passes/analysis/softmax.h"

#include "weft/passes/analysis/layouts.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;
using Row = std::valarray<double>;

// Arbitrary. Each column counts some number of times, so that nothing holds only for three.
Row exponentials() { return {0.7319, 1.9173, 0.2861}; }
Row cotangents() { return {-1.3547, 0.4139, 2.6083}; }
Row total(const Row& row) { return Row((row * Row{1.1937, 0.6521, 2.3459}).sum(), row.size()); }
Row softmax() { return exponentials() / total(exponentials()); }

}  // namespace

SoftmaxProbe::SoftmaxProbe(ExpOp op) : size_(element_count(op)) {
  samples_[op] = {exponentials(), space_.linearize(space_.add_variables(rows_of(op)), rows_of(op))};
}

void SoftmaxProbe::visit(Operation* op) {
  if (std::optional<Sample> sample = evaluate(op)) samples_[op->getResult(0)] = *std::move(sample);
}

bool SoftmaxProbe::is_softmax(Value value) const { return equals(value, softmax()); }

bool SoftmaxProbe::is_gradient(Value value) const {
  return equals(value, softmax() * (cotangents() - total(softmax() * cotangents())));
}

bool SoftmaxProbe::equals(Value value, const Row& expected) const {
  const auto found = samples_.find(value);
  return found != samples_.end() && (abs(found->second.columns - expected) < 1e-12).min();
}

ir::DimsRef SoftmaxProbe::rows_of(Value value) const {
  return shape_of(value).drop_back(element_count(value) == size_ ? 1 : 0);
}

std::optional<SoftmaxProbe::Sample> SoftmaxProbe::evaluate(Operation* op) {
  const auto known =
      llvm::find_if(op->getOperands(), [&](Value x) { return samples_.contains(x); });
  if (known == op->getOperands().end()) return std::nullopt;
  const Sample input = samples_.at(*known);
  const Value result = op->getResult(0);
  if (!is_float(ir::dtype_of(result))) return std::nullopt;
  if (isa<ConvertOp, ReshapeOp, BroadcastInDimOp>(op)) return input;
  if (auto transpose = dyn_cast<TransposeOp>(op)) {
    const Index from = space_.delinearize(input.row, rows_of(*known));
    Index to;
    for (int64_t d : transpose.getPermutation().take_front(from.size())) to.push_back(from[d]);
    return Sample{input.columns, space_.linearize(to, rows_of(result))};
  }
  auto reduce = dyn_cast<ReduceOp>(op);
  if (!reduce) return evaluate_arithmetic(op, input.row);
  if (!is_float_sum(reduce) || ir::splat_value(reduce.getInitValues()[0]) != 0) return std::nullopt;
  return Sample{total(input.columns), input.row};
}

std::optional<SoftmaxProbe::Sample> SoftmaxProbe::evaluate_arithmetic(Operation* op,
                                                                      const IndexExpr& row) {
  std::vector<Row> x;
  for (Value operand : op->getOperands()) {
    if (const std::optional<ir::Number> number = ir::splat_value(operand)) {
      x.emplace_back(static_cast<double>(*number), exponentials().size());
      continue;
    }
    if (!cotangent_ && !samples_.contains(operand) && element_count(operand) == size_)
      samples_[cotangent_ = operand] = {cotangents(), row};
    const auto found = samples_.find(operand);
    if (found == samples_.end() || found->second.row != row) return std::nullopt;
    x.push_back(found->second.columns);
  }
  if (isa<NegOp>(op)) return Sample{-x[0], row};
  if (isa<AddOp>(op)) return Sample{x[0] + x[1], row};
  if (isa<SubtractOp>(op)) return Sample{x[0] - x[1], row};
  if (isa<MulOp>(op)) return Sample{x[0] * x[1], row};
  if (isa<DivOp>(op)) return Sample{x[0] / x[1], row};
  return std::nullopt;
}

}  // namespace weft
