#include "weft/passes/analysis/softmax.h"

#include "weft/passes/analysis/layouts.h"
#include "weft/passes/analysis/matmul_operands.h"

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

SoftmaxProbe::SoftmaxProbe(ExpOp op) : size_(element_count(op)) { samples_[op] = exponentials(); }

void SoftmaxProbe::visit(Operation* op) {
  if (std::optional<Row> sample = evaluate(op)) samples_[op->getResult(0)] = *std::move(sample);
}

bool SoftmaxProbe::is_softmax(Value value) const { return equals(value, softmax()); }

bool SoftmaxProbe::is_gradient(Value value) const {
  return equals(value, softmax() * (cotangents() - total(softmax() * cotangents())));
}

bool SoftmaxProbe::equals(Value value, const Row& expected) const {
  const auto found = samples_.find(value);
  return found != samples_.end() && (abs(found->second - expected) < 1e-12).min();
}

std::optional<Row> SoftmaxProbe::evaluate(Operation* op) {
  const auto known =
      llvm::find_if(op->getOperands(), [&](Value x) { return samples_.contains(x); });
  if (known == op->getOperands().end() || !is_float(ir::dtype_of(op->getResult(0))))
    return std::nullopt;
  if (isa<BroadcastInDimOp, ConvertOp, ReshapeOp, TransposeOp>(op) ||
      op->hasAttr(kMatmulRoundingAttribute))
    return samples_.at(*known);
  auto reduce = dyn_cast<ReduceOp>(op);
  if (!reduce) return evaluate_arithmetic(op);
  if (!is_float_sum(reduce) || ir::splat_value(reduce.getInitValues()[0]) != 0) return std::nullopt;
  return total(samples_.at(*known));
}

std::optional<Row> SoftmaxProbe::evaluate_arithmetic(Operation* op) {
  std::vector<Row> x;
  for (Value operand : op->getOperands()) {
    if (const std::optional<ir::Number> number = ir::splat_value(operand)) {
      x.emplace_back(static_cast<double>(*number), exponentials().size());
      continue;
    }
    if (!cotangent_ && !samples_.contains(operand) && element_count(operand) == size_)
      samples_[cotangent_ = operand] = cotangents();
    if (!samples_.contains(operand)) return std::nullopt;
    x.push_back(samples_.at(operand));
  }
  if (isa<NegOp>(op)) return -x[0];
  if (isa<AddOp>(op)) return x[0] + x[1];
  if (isa<SubtractOp>(op)) return x[0] - x[1];
  if (isa<MulOp>(op)) return x[0] * x[1];
  if (isa<DivOp>(op)) return x[0] / x[1];
  return std::nullopt;
}

}  // namespace weft
