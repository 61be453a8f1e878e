// With --check_nans, follows every op that computes floats with a check that names the op, its
// source line and the step of each loop around it. It runs before `expand`, whose decompositions
// make NaNs that they then discard. Assumes that scans are lowered.

#include "weft/ir/location.h"
#include "weft/ir/sdy/sharding_ops.h"
#include "weft/ir/weft/transform_ops.h"
#include "weft/passes/analysis/access.h"
#include "weft/passes/analysis/dataflow.h"
#include "weft/passes/pipeline.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Values;
using mlir::Operation;
using mlir::Value;

// A NaN in a constant, such as a gather's fill value, counts once something selects or computes
// with it.
bool computes(Operation* op) {
  return !is_view(op) &&
         !isa<ConstantOp, IotaOp, ir::EmptyOp, ir::StopGradientOp, OptimizationBarrierOp, PadOp,
              ConcatenateOp, DynamicUpdateSliceOp, WhileOp, CaseOp, IfOp, sdy::ManualComputationOp,
              sdy::ShardingConstraintOp>(op);
}

// `steps` has the counter of each loop around, from the outside in.
void check(ir::Builder& b, Value value, std::string message, const Values& steps) {
  if (!is_inexact(ir::dtype_of(value))) return;
  for (size_t brace; (brace = message.find("{}")) != std::string::npos;)
    message.insert(brace + 1, " ");
  for (size_t i = 0; i < steps.size(); ++i)
    message += i == 0 ? ", in iteration {}" : " and inner iteration {}";
  const Value is_number = b.compare(ComparisonDirection::EQ, value, value);
  ir::CheckOp::create(b,
                      b.reduce(is_number, ir::dim_range(0, ir::rank_of(value)), ir::Combiner::kAnd),
                      message, steps);
}

WhileOp with_counter(WhileOp loop) {
  return add_carry(loop, ir::Builder(loop).scalar(i64, 0),
                   [](ir::Builder& b, Value count) { return b.add(count, b.scalar(i64, 1)); });
}

void check_block(mlir::Block& block, const Values& steps) {
  for (Operation* op : llvm::to_vector(llvm::make_pointer_range(block))) {
    if (auto loop = dyn_cast<WhileOp>(op)) op = with_counter(loop);
    for (mlir::Region& region : op->getRegions()) {
      Values inner = steps;
      if (isa<sdy::ManualComputationOp>(op)) inner.clear();  // It sees nothing from above.
      if (isa<WhileOp>(op)) inner.push_back(region.getArguments().back());
      if (isa<WhileOp, CaseOp, IfOp, sdy::ManualComputationOp>(op))
        check_block(region.front(), inner);
    }
    if (!computes(op) || op->getNumResults() == 0) continue;
    const ir::Origin origin = ir::origin_of(op->getLoc());
    std::string message = "NaN from " + op->getName().stripDialect().str();
    if (origin.is_backward) message += " in the gradient";
    if (!origin.file.empty()) message += " at " + origin.source();
    if (!origin.scope.empty()) message += " (" + origin.scope + ")";
    ir::Builder b(op);
    b.setInsertionPointAfter(op);
    for (Value result : op->getResults()) check(b, result, message, steps);
  }
}

}  // namespace

mlir::LogicalResult check_nans(mlir::ModuleOp module, const Options&) {
  auto main = module.lookupSymbol<mlir::func::FuncOp>("main");
  if (!main) return mlir::success();
  check_block(main.front(), {});
  ir::Builder b(&main.front().front());
  for (mlir::BlockArgument argument : main.getArguments()) {
    check(b, argument, "NaN in arg" + std::to_string(argument.getArgNumber()), {});
  }
  return mlir::success();
}

}  // namespace weft
