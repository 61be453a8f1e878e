// Rounds the operands of each dot and convolution as its own algorithm says or, if it has none, as
// a matrix unit would under --matmul_precision. The sums stay in f32, so on hardware without such a
// unit this shows the numerics and saves no time.

#include "weft/passes/transforms/round_matmuls.h"

#include "weft/ir/builder.h"
#include "weft/passes/analysis/matmul_operands.h"
#include "weft/passes/pipeline.h"

namespace weft {
namespace {

using namespace stablehlo;
using mlir::Operation;
using mlir::Value;

constexpr int kF32ExponentBits = 8, kTf32MantissaBits = 10, kBf16MantissaBits = 7;

Precision finest_precision(Operation* op) {
  Precision finest = Precision::DEFAULT;
  if (const auto levels = op->getAttrOfType<mlir::ArrayAttr>("precision_config")) {
    for (PrecisionAttr level : levels.getAsRange<PrecisionAttr>()) {
      finest = std::max(finest, level.getValue());
    }
  }
  return finest;
}

Value rounded_to(ir::Builder& b, Value x, mlir::Type type) {
  const DType dtype = ir::dtype_of(x);
  if (!is_float(dtype)) return x;
  if (type.isTF32()) {
    return ReducePrecisionOp::create(b, x.getType(), x, kF32ExponentBits, kTf32MantissaBits);
  }
  // Of a type that weft lacks, the operand's own is a bound.
  return b.convert(b.convert(x, ir::find_dtype(type).value_or(dtype)), dtype);
}

// Leaves a dot of the highest precision, on operands that are rounded already.
void apply_algorithm(DotGeneralOp op, DotAlgorithmAttr algorithm) {
  ir::Builder b(op);
  Value lhs = op.getLhs(), rhs = op.getRhs();
  // Several products of narrow parts only approach the product of the whole operands.
  if (algorithm.getNumPrimitiveOperations() == 1) {
    lhs = rounded_to(b, lhs, algorithm.getLhsPrecisionType());
    rhs = rounded_to(b, rhs, algorithm.getRhsPrecisionType());
  }
  const DType dtype = ir::dtype_of(op);
  const bool sums_in_f64 = is_float(dtype) && algorithm.getAccumulationType().isF64();
  const mlir::Attribute highest = PrecisionAttr::get(op.getContext(), Precision::HIGHEST);
  auto plain = DotGeneralOp::create(b, b.type(sums_in_f64 ? f64 : dtype, ir::shape_of(op)), lhs,
                                    rhs, op.getDotDimensionNumbers(),
                                    b.getArrayAttr({highest, highest}), nullptr);
  op.getResult().replaceAllUsesWith(b.convert(plain, dtype));
  op.erase();
}

void apply_option(Operation* op, std::string_view precision) {
  if (precision == "highest") return;
  ir::Builder b(op);
  for (mlir::OpOperand& use : op->getOpOperands()) {
    if (ir::dtype_of(use.get()) != f32) continue;
    auto rounded =
        ReducePrecisionOp::create(b, use.get().getType(), use.get(), kF32ExponentBits,
                                  precision == "tf32" ? kTf32MantissaBits : kBf16MantissaBits);
    rounded->setAttr(kMatmulRoundingAttribute, b.getUnitAttr());
    use.set(rounded);
  }
}

}  // namespace

std::string_view matmul_precision_of(Operation* op, const Options& options) {
  const Precision asked = finest_precision(op);
  if (asked == Precision::HIGHEST) return "highest";
  if (asked == Precision::HIGH && options.matmul_precision == "bf16") return "tf32";
  return options.matmul_precision;
}

mlir::LogicalResult round_matmuls(mlir::ModuleOp module, const Options& options) {
  module.walk([&](Operation* op) {
    if (auto dot = dyn_cast<DotGeneralOp>(op); dot && dot.getAlgorithm()) {
      apply_algorithm(dot, *dot.getAlgorithm());
    } else if (isa<DotGeneralOp, ConvolutionOp>(op)) {
      apply_option(op, matmul_precision_of(op, options));
    }
  });
  return mlir::success();
}

}  // namespace weft
