// A pass: log1p(exp(x)) overflows where x is large, and max(x, 0) + log1p(exp(-|x|)) does not.

#include <weft/plugin.h>

#include "parts.h"
#include <mlir/IR/Builders.h>

namespace {

bool is(mlir::Operation* op, llvm::StringRef name) {
  return op != nullptr && op->getName().getStringRef() == name;
}

mlir::LogicalResult stable_softplus(mlir::ModuleOp module, const weft::Options&) {
  module.walk([](mlir::Operation* op) {
    if (!is(op, "stablehlo.log_plus_one")) return;
    mlir::Operation* exp = op->getOperand(0).getDefiningOp();
    if (!is(exp, "stablehlo.exponential")) return;

    const mlir::Value x = exp->getOperand(0);
    mlir::OpBuilder builder(op);
    const auto make = [&](const std::string& name, mlir::ValueRange operands,
                          llvm::ArrayRef<mlir::NamedAttribute> attributes = {}) -> mlir::Value {
      const mlir::OperationState state(op->getLoc(), "stablehlo." + name, operands, x.getType(),
                                       attributes);
      return builder.create(state)->getResult(0);
    };
    const mlir::Value zero = make("constant", {}, {{"value", builder.getZeroAttr(x.getType())}});
    const mlir::Value small = make("exponential", make("negate", make("abs", x)));
    op->getResult(0).replaceAllUsesWith(
        make("add", {make("maximum", {x, zero}), make("log_plus_one", small)}));
    op->erase();
  });
  return mlir::success();
}

}  // namespace

void add_stable_softplus() {
  weft::plugin::add_pass("stable-softplus", "keep log1p(exp(x)) from overflowing", stable_softplus);
}
