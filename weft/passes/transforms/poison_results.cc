// StableHLO cannot fail, so a program that leaves weft shows a failed check in its results instead:
// every float is NaN, every integer is the one farthest from zero, and every boolean is false.
// Assumes that calls are inlined and scans are lowered.

#include "weft/ir/sdy/sharding_ops.h"
#include "weft/passes/analysis/dataflow.h"
#include "weft/passes/pipeline.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Builder;
using ir::Values;
using mlir::Operation;
using mlir::Value;
using mlir::ValueRange;

bool holds_check(Operation* op) {
  return op->walk([](ir::CheckOp) { return mlir::WalkResult::interrupt(); }).wasInterrupted();
}

Value all_of(Builder& b, Value predicate) {
  return b.reduce(predicate, ir::dim_range(0, ir::rank_of(predicate)), ir::Combiner::kAnd);
}

Value remove_checks(mlir::Block& block);

// Gives the region one more result: whether its checks passed.
void return_outcome(mlir::Region& region) {
  const Value passed = remove_checks(region.front());
  Operation* end = region.front().getTerminator();
  end->insertOperands(end->getNumOperands(), passed);
}

Value replace(Operation* op, ValueRange results) {
  op->replaceAllUsesWith(results.drop_back());
  op->erase();
  return results.back();
}

// Each of these replaces an op by one without checks, and gives whether they passed.

Value without_checks(WhileOp loop) {
  mlir::Block &condition = loop.getCond().front(), &body = loop.getBody().front();
  // A condition can return nothing else, so its checks run again before each step, and at the end.
  return_outcome(loop.getCond());
  Value passed = remove_checks(body);
  Builder b(body.getTerminator());
  passed = b.binary<AndOp>(passed, b.inline_region(loop.getCond(), body.getArguments()).back());
  b.setInsertionPointAfter(loop);
  const Value at_end = b.inline_region(loop.getCond(), loop.getResults()).back();
  condition.getTerminator()->eraseOperand(1);

  Operation* next = at_end.getDefiningOp()->getNextNode();
  const Value throughout =
      add_carry(loop, Builder(loop).scalar(boolean, 1),
                [&](Builder& inside, Value so_far) { return inside.binary<AndOp>(so_far, passed); })
          .getResults()
          .back();
  return Builder(next).binary<AndOp>(throughout, at_end);
}

Value without_checks(CaseOp choice) {
  llvm::for_each(choice.getBranches(), return_outcome);
  Builder b(choice);
  auto wider = CaseOp::create(b, ir::returned_by(choice.getRegion(0)).getTypes(), choice.getIndex(),
                              choice.getNumRegions());
  for (auto [to, from] : llvm::zip(wider.getBranches(), choice.getBranches())) to.takeBody(from);
  return replace(choice, wider.getResults());
}

Value without_checks(sdy::ManualComputationOp manual) {
  const Value passed = remove_checks(manual.getBody().front());
  Operation* end = manual.getBody().front().getTerminator();
  Builder b(end);
  ReturnOp::create(b, join_values(end->getOperands(), b.reshape(passed, 1)));
  end->erase();
  llvm::SmallVector<int> in_dims, out_dims;
  for (size_t i = 0; i < manual.getNumOperands(); ++i) in_dims.push_back(manual.in_dim(i));
  for (size_t i = 0; i < manual.getNumResults(); ++i) out_dims.push_back(manual.out_dim(i));
  out_dims.push_back(0);
  b.setInsertionPointAfter(manual);
  auto wider = sdy::build_manual(b, manual.devices(), manual.getInputs(), in_dims, out_dims,
                                 manual.getBody());
  return all_of(b, replace(manual, wider.getResults()));
}

Value without_checks(ir::CheckOp check) {
  Builder b(check);
  const Value passed = all_of(b, check.getPredicate());
  check.erase();
  return passed;
}

// The outcome is made last in the block.
Value remove_checks(mlir::Block& block) {
  Values outcomes;
  for (Operation* op : llvm::filter_to_vector(llvm::make_pointer_range(block), holds_check)) {
    outcomes.push_back(llvm::TypeSwitch<Operation*, Value>(op)
                           .Case<WhileOp, CaseOp, sdy::ManualComputationOp, ir::CheckOp>(
                               [](auto known) { return without_checks(known); })
                           .Default(Value()));
  }
  Builder b(block.getTerminator());
  Value passed = b.scalar(boolean, 1);
  for (Value outcome : outcomes) {
    if (outcome) passed = b.binary<AndOp>(passed, outcome);
  }
  return passed;
}

ir::Number poison_of(DType dtype) {
  if (is_inexact(dtype)) return NAN;
  const bool is_unsigned = ir::kind_of(dtype) == ir::kUnsigned;
  return ir::identity_of(is_unsigned ? ir::Combiner::kMin : ir::Combiner::kMax, dtype);
}

}  // namespace

mlir::LogicalResult poison_results(mlir::ModuleOp module, const Options&) {
  auto main = module.lookupSymbol<mlir::func::FuncOp>("main");
  if (!main || !holds_check(main)) return mlir::success();
  const Value passed = remove_checks(main.front());
  Operation* end = main.front().getTerminator();
  Builder b(end);
  for (mlir::OpOperand& result : end->getOpOperands()) {
    const Value value = result.get();
    result.set(b.select(passed, value, b.full_like(value, poison_of(ir::dtype_of(value)))));
  }
  if (!holds_check(main)) return mlir::success();
  return main.emitError("has a check within an op that cannot return its outcome");
}

}  // namespace weft
