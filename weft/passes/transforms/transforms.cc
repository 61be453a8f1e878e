// The passes `differentiate` and `batch`, which carry out the ops of weft/ir/weft/transform_ops.td.
// They assume that calls are inlined. Requests are met in the order in which they would run, so
// each finds only ordinary ops in what it transforms, and transforms nest to any depth.

#include "mlir/IR/Iterators.h"

#include "weft/passes/pipeline.h"
#include "weft/passes/transforms/batch/batcher.h"
#include "weft/passes/transforms/differentiate/forward.h"
#include "weft/passes/transforms/differentiate/reverse.h"

namespace weft {

PassFunction inline_composites;
PassFunction inline_calls;
PassFunction raise_loops;

namespace {

using mlir::Operation;

template <typename... Kinds>
Ops find_all(Operation* root) {
  Ops ops;
  root->walk([&](Operation* op) {
    if (llvm::isa<Kinds...>(op)) ops.push_back(op);
  });
  return ops;
}

Ops derivatives_in(Operation* root) { return find_all<ir::PullbackOp, ir::PushforwardOp>(root); }

void replace(Operation* op, mlir::ValueRange values) {
  op->replaceAllUsesWith(values);
  op->erase();
}

void if_to_case(stablehlo::IfOp op) {
  ir::Builder b(op);
  auto branches =
      stablehlo::CaseOp::create(b, op.getResultTypes(), b.convert(op.getPred(), i32), 2);
  branches.getRegion(0).takeBody(op.getFalseBranch());
  branches.getRegion(1).takeBody(op.getTrueBranch());
  replace(op, branches.getResults());
}

// Leaves the rules fewer forms to know, and makes counted loops differentiable.
mlir::LogicalResult normalize(mlir::ModuleOp module, const Options& options) {
  if (failed(inline_composites(module, options))) return mlir::failure();
  module.walk(if_to_case);
  llvm::for_each(find_all<ir::ScanOp>(module), bypass_unchanged_carries);
  return raise_loops(module, options);
}

mlir::LogicalResult expand_derivative(Operation* op) {
  ir::Builder builder(op);
  auto pullback = llvm::dyn_cast<ir::PullbackOp>(op);
  const mlir::FailureOr<ir::Values> results =
      pullback
          ? pull_back(builder, pullback.getOutputs(), pullback.getWatched(), pullback.getSeeds())
          : push_forward(llvm::cast<ir::PushforwardOp>(op));
  if (failed(results)) return mlir::failure();
  replace(op, *results);
  return mlir::success();
}

// Removes the ops that only guide differentiation, and returns whether there were any.
bool remove_markers(mlir::ModuleOp module) {
  const Ops markers =
      find_all<ir::WatchOp, ir::StopGradientOp, ir::CustomVjpOp, ir::CheckpointOp>(module);
  for (Operation* op : markers) {
    ir::Values values(op->getOperands().take_front(op->getNumResults()));
    if (auto checkpoint = llvm::dyn_cast<ir::CheckpointOp>(op)) {
      mlir::Block& body = checkpoint.getBody().front();
      values = ir::returned_by(checkpoint.getBody());
      op->getBlock()->getOperations().splice(op->getIterator(), body.getOperations(), body.begin(),
                                             std::prev(body.end()));
    }
    replace(op, values);
  }
  return !markers.empty();
}

void remove_dead_ops(mlir::ModuleOp module) {
  module.walk<mlir::WalkOrder::PostOrder, mlir::ReverseIterator>([](Operation* op) {
    // What batching put in to steer cotangents now chooses between equals.
    if (auto select = llvm::dyn_cast<stablehlo::SelectOp>(op);
        select && select.getOnTrue() == select.getOnFalse()) {
      select.replaceAllUsesWith(select.getOnTrue());
    }
    if (mlir::isOpTriviallyDead(op)) op->erase();
  });
}

}  // namespace

mlir::LogicalResult inline_composites(mlir::ModuleOp module, const Options& options) {
  const Ops composites = find_all<stablehlo::CompositeOp>(module);
  for (Operation* op : composites) {
    ir::Builder builder(op);
    const auto callee = llvm::cast<stablehlo::CompositeOp>(op).getDecompositionAttr();
    replace(op, mlir::func::CallOp::create(builder, callee, op->getResultTypes(), op->getOperands())
                    .getResults());
  }
  return composites.empty() ? mlir::success() : inline_calls(module, options);
}

// A vmap that comes before a derivative may be in its way, and is expanded as well.
mlir::LogicalResult differentiate(mlir::ModuleOp module, const Options& options) {
  if (!derivatives_in(module).empty() && failed(normalize(module, options))) return mlir::failure();
  Ops requests = find_all<ir::PullbackOp, ir::PushforwardOp, ir::VmapOp>(module);
  while (!requests.empty() && llvm::isa<ir::VmapOp>(requests.back())) requests.pop_back();
  for (Operation* op : requests) {
    if (auto vmap = llvm::dyn_cast<ir::VmapOp>(op)) {
      expand_vmap(vmap, /*will_differentiate=*/true);
    } else if (failed(expand_derivative(op))) {
      return mlir::failure();
    }
  }
  if (remove_markers(module)) remove_dead_ops(module);
  return mlir::success();
}

// A vmap with a derivative inside has to wait for `differentiate`.
mlir::LogicalResult batch_lanes(mlir::ModuleOp module, const Options& options) {
  if (find_all<ir::VmapOp>(module).empty()) return mlir::success();
  if (failed(normalize(module, options))) return mlir::failure();
  const bool will_differentiate = !derivatives_in(module).empty();
  for (Operation* op : find_all<ir::VmapOp>(module)) {
    if (derivatives_in(op).empty()) expand_vmap(llvm::cast<ir::VmapOp>(op), will_differentiate);
  }
  remove_dead_ops(module);
  return mlir::success();
}

}  // namespace weft
