#include "weft/passes/analysis/attention.h"

#include "weft/ir/weft/kernel_ops.h"
#include "weft/passes/analysis/layouts.h"

namespace weft {

using mlir::Operation;
using mlir::Value;

bool is_attention(Operation* op) { return isa<ir::AttentionOp, ir::AttentionGradientOp>(op); }

bool is_in_attention(Operation* op) { return is_attention(op->getParentOp()); }

AttentionBody::AttentionBody(Operation* op)
    : batch(shape_of(op->getOperand(0))[0]),
      queries(shape_of(op->getOperand(0))[1]),
      keys(shape_of(op->getOperand(1))[2]) {
  mlir::Region& body = op->getRegion(0);
  for (Operation& inner : body.front()) {
    const auto role = inner.getAttrOfType<mlir::StringAttr>(kRoleAttribute);
    if (!role) continue;
    if (role.getValue() == kScores) scores = inner.getResult(0);
    if (role.getValue() == kShift) logits = inner.getOperand(0);
    if (role.getValue() == kWeights) weights = inner.getResult(0);
    if (role.getValue() == kGradient) gradient = inner.getResult(0);
  }
  for (Value result : ir::returned_by(body)) {
    auto dot = result.getDefiningOp<stablehlo::DotGeneralOp>();
    Value other = dot.getRhs();
    if (other.getParentRegion() == &body)
      other = op->getOperand(cast<mlir::BlockArgument>(other).getArgNumber());
    products.push_back({dot.getLhs(), other, !MatmulLayout(dot).lhs_transposed});
  }
}

llvm::SmallVector<AttentionBody::Gate> AttentionBody::gates() const {
  llvm::SmallVector<Gate> gates;
  for (Value x = logits; x != scores;) {
    Operation* op = x.getDefiningOp();
    const auto paths = llvm::filter_to_vector(op->getOperands(),
                                              [&](Value operand) { return reads_scores(operand); });
    if (paths.size() != 1) break;
    x = paths[0];
    if (auto select = dyn_cast<stablehlo::SelectOp>(op); select && x != select.getPred())
      gates.push_back({select.getPred(), x == select.getOnTrue()});
  }
  return gates;
}

bool AttentionBody::reads_scores(Value value) const {
  llvm::SetVector<Value> found;
  found.insert(value);
  for (size_t i = 0; i < found.size(); ++i) {
    Value next = found[i];
    if (next == scores) return true;
    if (next != weights && next != gradient &&
        next.getParentBlock() == scores.getDefiningOp()->getBlock() && next.getDefiningOp())
      found.insert_range(next.getDefiningOp()->getOperands());
  }
  return false;
}

}  // namespace weft
