// An interpolation reads each element's neighbour too. This marks two gathers whose last indices
// seem to differ by one, so that a kernel can fetch both elements as one of twice the width. The
// kernel tests that they are neighbours, so a mark that is wrong costs only time.

#include "weft/ir/builder.h"
#include "weft/passes/analysis/layouts.h"
#include "weft/passes/pipeline.h"
#include "weft/runtime/base/optimizations.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;

// What an index usually is: a value and a constant added to it. Wrapping and clamping are rare.
std::pair<Value, int64_t> usual_value(Value index) {
  constexpr int kMaxOffset = 8;
  Operation* op = index.getDefiningOp();
  if (op == nullptr || !is_integer(ir::dtype_of(index))) return {index, 0};
  if (isa<BroadcastInDimOp, ReshapeOp>(op) ||
      (isa<ConvertOp>(op) && is_integer(ir::dtype_of(op->getOperand(0)))))
    return usual_value(op->getOperand(0));
  if (isa<SelectOp, ClampOp>(op)) return usual_value(op->getOperand(isa<SelectOp>(op) ? 2 : 1));
  if (!isa<AddOp, SubtractOp, MaxOp, MinOp>(op)) return {index, 0};
  const bool has_constant_first = splat_of(op->getOperand(0)) && !isa<SubtractOp>(op);
  const std::optional<ir::Number> constant = ir::splat_value(op->getOperand(!has_constant_first));
  if (!constant || (isa<AddOp, SubtractOp>(op) && std::abs(*constant) > kMaxOffset))
    return {index, 0};
  const auto [base, offset] = usual_value(op->getOperand(has_constant_first));
  return {base, offset + static_cast<int64_t>(isa<AddOp>(op)        ? *constant
                                              : isa<SubtractOp>(op) ? -*constant
                                                                    : 0)};
}

// Equal for two gathers that differ at most in the constant of the last index. Empty if it takes
// anything but single elements of four bytes.
using Family = std::vector<const void*>;
std::pair<Family, int64_t> family_of(GatherOp op) {
  const auto numbers = op.getDimensionNumbers();
  const int64_t last = ir::rank_of(op.getOperand()) - 1;
  if (size_of(ir::dtype_of(op)) != 4 || product(op.getSliceSizes()) != 1 ||
      element_count(op.getOperand()) < 2 || numbers.getStartIndexMap().empty() ||
      numbers.getStartIndexMap().back() != last) {
    return {};
  }
  auto joined = op.getStartIndices().getDefiningOp<ConcatenateOp>();
  const ir::Values indices =
      joined ? ir::Values(joined.getInputs()) : ir::Values{op.getStartIndices()};
  if (indices.size() != numbers.getStartIndexMap().size()) return {};
  const auto [base, offset] = usual_value(indices.back());
  Family family = {op->getBlock(), op.getOperand().getAsOpaquePointer(),
                   op.getType().getAsOpaquePointer(), base.getAsOpaquePointer()};
  for (Value index : llvm::drop_end(indices)) family.push_back(index.getAsOpaquePointer());
  return {family, offset};
}

}  // namespace

mlir::LogicalResult pair_gathers(mlir::ModuleOp module, const Options& options,
                                 const Target& target) {
  if (target.grid || !is_enabled(options, "paired-gathers")) return mlir::success();
  mlir::Builder b(module);
  std::map<std::pair<Family, int64_t>, GatherOp> unpaired;
  llvm::DenseMap<const void*, int64_t>
      pairs;  // Counted for each operand, so that equal kernels stay equal.
  module.walk([&](GatherOp op) {
    const auto [family, offset] = family_of(op);
    if (family.empty()) return;
    for (const int64_t step : {-1, 1}) {
      const auto partner = unpaired.extract({family, offset + step});
      if (!partner) continue;
      const int64_t number = pairs[family[1]]++;
      op->setAttr(kPairAttribute, b.getI64IntegerAttr(2 * number + (step < 0)));
      partner.mapped()->setAttr(kPairAttribute, b.getI64IntegerAttr(2 * number + (step > 0)));
      return;
    }
    unpaired[{family, offset}] = op;
  });
  return mlir::success();
}

}  // namespace weft
