// --matmul_precision=tf32 or bf16 on hardware that has neither: rounds the operands of each f32
// contraction as such a unit would, and still sums in f32. The numerics can be studied; no time is
// saved.

#include "weft/ir/builder.h"
#include "weft/passes/library_matmul.h"
#include "weft/passes/passes.h"

namespace weft {

mlir::LogicalResult round_matmuls(mlir::ModuleOp module, const Options& options) {
  if (options.matmul_precision == "highest") return mlir::success();
  constexpr int kExponentBits = 8;
  const int mantissa_bits = options.matmul_precision == "tf32" ? 10 : 7;
  module.walk([&](mlir::Operation* op) {
    if (!isa<stablehlo::DotGeneralOp, stablehlo::ConvolutionOp>(op)) return;
    ir::Builder b(op);
    for (mlir::OpOperand& use : op->getOpOperands()) {
      if (ir::dtype_of(use.get()) != f32) continue;
      auto rounded = stablehlo::ReducePrecisionOp::create(b, use.get().getType(), use.get(),
                                                          kExponentBits, mantissa_bits);
      rounded->setAttr(kMatmulRoundingAttribute, b.getUnitAttr());
      use.set(rounded);
    }
  });
  return mlir::success();
}

}  // namespace weft
