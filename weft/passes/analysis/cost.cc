#include "weft/passes/analysis/cost.h"

namespace weft {

using namespace stablehlo;
using mlir::Operation;

int64_t cost_of(Operation* op) {
  if (isa<ConstantOp>(op) || is_view(op)) return 0;
  if (auto gather = dyn_cast<GatherOp>(op); gather && product(gather.getSliceSizes()) > 1)
    return std::max<int64_t>(kScalarCost / product(gather.getSliceSizes()), 8);
  if (isa<DivOp, SqrtOp, RsqrtOp, GatherOp>(op)) return 8;
  if (isa<ExpOp, Exp2Op, Expm1Op, LogOp, Log1pOp, Log2Op, LogisticOp, TanhOp, SineOp, CosineOp,
          chlo::ErfOp>(op)) {
    return 20;
  }
  return isa<PowOp, Atan2Op, CbrtOp, TanOp, RemOp>(op) ? 60 : 1;
}

int64_t code_size_of(Operation* op) {
  constexpr int64_t kSolver = 200;  // Loops, or a small matrix written out.
  if (is_solver(op)) return kSolver;
  return std::max<int64_t>(cost_of(op), 1);
}

}  // namespace weft
