// Replaces every call and fusion by its body, and drops the private functions that nothing names.
// Assumes that no function reaches itself. Opening fusions is what lets any dump be compiled again.

#include "mlir/IR/IRMapping.h"
#include "mlir/IR/SymbolTable.h"

#include "weft/ir/builder.h"
#include "weft/ir/weft/kernel_ops.h"
#include "weft/passes/pipeline.h"

namespace weft {
namespace {

using mlir::Operation;
using mlir::func::CallOp;
using mlir::func::FuncOp;

// A few kilobytes of nested calls can spell more ops than memory holds.
constexpr int64_t kMaxOps = 1 << 22;

class Inliner {
 public:
  explicit Inliner(mlir::ModuleOp module) : symbols_(module) {}

  mlir::LogicalResult run(mlir::ModuleOp module) {
    for (FuncOp function : module.getOps<FuncOp>()) {
      if (function.isPublic() || function.getName() == "main") kept_.insert(function);
    }
    for (size_t i = 0; i < kept_.size(); ++i) {
      kept_[i]->walk([&](Operation* op) { note(op); });
      while (!pending_.empty()) {
        if (ops_ > kMaxOps) {
          return kept_[i]->emitError("with its calls inlined, the program has more than ")
                 << kMaxOps << " ops";
        }
        replace_by_body(pending_.pop_back_val());
      }
    }
    for (FuncOp function : llvm::make_early_inc_range(module.getOps<FuncOp>())) {
      if (!kept_.contains(function)) function.erase();
    }
    return mlir::success();
  }

 private:
  // What such an op holds is noted when it is opened.
  void note(Operation* op) {
    ++ops_;
    for (Operation* outer = op; (outer = outer->getParentOp());) {
      if (isa<ir::AttentionOp, ir::AttentionGradientOp, ir::FusionOp>(outer)) return;
    }
    if (isa<CallOp, ir::AttentionOp, ir::AttentionGradientOp, ir::FusionOp, ir::LanesOp>(op))
      return pending_.push_back(op);
    if (auto composite = dyn_cast<stablehlo::CompositeOp>(op)) {
      kept_.insert(symbols_.lookup(composite.getDecomposition()));
    }
  }

  void replace_by_scan(ir::LanesOp lanes) {
    ir::Builder b(lanes);
    lanes->replaceAllUsesWith(
        b.scan({}, lanes.getMapped(), lanes.count(), [&](mlir::ValueRange slices) {
          ir::Values arguments(slices);
          llvm::append_range(arguments, lanes.getShared());
          auto call = CallOp::create(b, lanes.function(), arguments);
          note(call);
          return ir::Values(call.getResults());
        }));
    lanes.erase();
  }

  void replace_by_body(Operation* op) {
    if (auto lanes = dyn_cast<ir::LanesOp>(op)) return replace_by_scan(lanes);
    auto call = dyn_cast<CallOp>(op);
    mlir::Region& body = (call ? symbols_.lookup(call.getCallee()) : op)->getRegion(0);
    mlir::IRMapping mapping;
    mapping.map(body.getArguments(), op->getOperands());
    mlir::OpBuilder builder(op);
    for (Operation& original : body.front().without_terminator()) {
      builder.clone(original, mapping)->walk([&](Operation* copy) {
        if (call) copy->setLoc(mlir::CallSiteLoc::get(copy->getLoc(), op->getLoc()));
        if (!call) copy->removeDiscardableAttr(kStageAttribute);
        note(copy);
      });
    }
    for (auto [result, returned] : llvm::zip(op->getResults(), ir::returned_by(body))) {
      result.replaceAllUsesWith(mapping.lookupOrDefault(returned));
    }
    op->erase();
  }

  mlir::SymbolTable symbols_;
  llvm::SetVector<Operation*> kept_;
  llvm::SmallVector<Operation*> pending_;
  int64_t ops_ = 0;
};

}  // namespace

mlir::LogicalResult inline_calls(mlir::ModuleOp module, const Options&) {
  return Inliner(module).run(module);
}

}  // namespace weft
