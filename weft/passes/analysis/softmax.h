// Recognises a softmax along rows and its gradient, however they are spelt.
//
// From the exponentials on, both are rational functions of a row. Two such functions that agree at
// an arbitrary point are the same, so each value is evaluated at one, and compared.

#pragma once

#include <valarray>

#include "weft/passes/analysis/views.h"

namespace weft {

class SoftmaxProbe {
 public:
  explicit SoftmaxProbe(stablehlo::ExpOp exponentials);

  // Takes the ops that follow, in order. None may mix rows, or reduce anything but one.
  void visit(mlir::Operation* op);

  bool is_softmax(mlir::Value value) const;
  // Whether it is the cotangent of the softmax's input, if cotangent() is that of its result.
  bool is_gradient(mlir::Value value) const;
  // The first value from elsewhere that the exponentials met. It may be null.
  mlir::Value cotangent() const { return cotangent_; }

 private:
  using Row = std::valarray<double>;

  std::optional<Row> evaluate(mlir::Operation* op);
  std::optional<Row> evaluate_arithmetic(mlir::Operation* op);
  bool equals(mlir::Value value, const Row& expected) const;

  const int64_t size_;
  llvm::DenseMap<mlir::Value, Row> samples_;
  mlir::Value cotangent_;
};

}  // namespace weft
