// Elementwise IR written as arithmetic, for derivative rules and decompositions:
//
//   const Expr y(builder, op.getResult()), g(builder, cotangent);
//   return g * (1 - y * y);
//
// A C++ number takes the type of the value beside it. The functions are found by their arguments.

#pragma once

#include "weft/ir/builder.h"

namespace weft::ir {

class Expr {
 public:
  Expr(Builder& builder, mlir::Value value) : builder_(&builder), value_(value) {}

  operator mlir::Value() const { return value_; }
  mlir::Value value() const { return value_; }
  Builder& builder() const { return *builder_; }
  DType dtype() const { return dtype_of(value_); }

  // Another value, and a constant of this one's type.
  Expr with(mlir::Value value) const { return {*builder_, value}; }
  Expr with(Number number) const { return with(builder_->full_like(value_, number)); }

  Expr to(DType dtype) const { return with(builder_->convert(value_, dtype)); }
  Expr bitcast(DType dtype) const { return with(builder_->bitcast(value_, dtype)); }
  template <typename Op>
  Expr apply() const {
    return with(builder_->unary<Op>(value_));
  }
  template <typename Op>
  Expr apply(mlir::Value rhs) const {
    return with(builder_->binary<Op>(value_, rhs));
  }
  Expr compare(Builder::Direction direction, mlir::Value rhs) const {
    return with(builder_->compare(direction, value_, rhs));
  }

#define WEFT_UNARY(name, Op) \
  friend Expr name(Expr x) { return x.apply<Op>(); }
#define WEFT_MIXED(name)                                            \
  friend Expr name(Expr x, Number y) { return name(x, x.with(y)); } \
  friend Expr name(Number x, Expr y) { return name(y.with(x), y); }
#define WEFT_BINARY(name, Op)                                 \
  friend Expr name(Expr x, Expr y) { return x.apply<Op>(y); } \
  WEFT_MIXED(name)
#define WEFT_COMPARISON(name, direction)                                                   \
  friend Expr name(Expr x, Expr y) { return x.compare(Builder::Direction::direction, y); } \
  WEFT_MIXED(name)

  WEFT_UNARY(operator-, stablehlo::NegOp)
  WEFT_UNARY(operator~, stablehlo::NotOp)
  WEFT_UNARY(abs, stablehlo::AbsOp)
  WEFT_UNARY(cos, stablehlo::CosineOp)
  WEFT_UNARY(erf, chlo::ErfOp)
  WEFT_UNARY(exp, stablehlo::ExpOp)
  WEFT_UNARY(expm1, stablehlo::Expm1Op)
  WEFT_UNARY(floor, stablehlo::FloorOp)
  WEFT_UNARY(log, stablehlo::LogOp)
  WEFT_UNARY(log1p, stablehlo::Log1pOp)
  WEFT_UNARY(rsqrt, stablehlo::RsqrtOp)
  WEFT_UNARY(sign, stablehlo::SignOp)
  WEFT_UNARY(sin, stablehlo::SineOp)
  WEFT_UNARY(sqrt, stablehlo::SqrtOp)
  WEFT_UNARY(tanh, stablehlo::TanhOp)
  WEFT_BINARY(operator+, stablehlo::AddOp)
  WEFT_BINARY(operator-, stablehlo::SubtractOp)
  WEFT_BINARY(operator*, stablehlo::MulOp)
  WEFT_BINARY(operator/, stablehlo::DivOp)
  WEFT_BINARY(operator%, stablehlo::RemOp)
  WEFT_BINARY(operator&, stablehlo::AndOp)
  WEFT_BINARY(operator|, stablehlo::OrOp)
  WEFT_BINARY(operator^, stablehlo::XorOp)
  WEFT_BINARY(operator<<, stablehlo::ShiftLeftOp)
  WEFT_BINARY(operator>>, stablehlo::ShiftRightLogicalOp)
  WEFT_BINARY(atan2, stablehlo::Atan2Op)
  WEFT_BINARY(max, stablehlo::MaxOp)
  WEFT_BINARY(min, stablehlo::MinOp)
  WEFT_BINARY(pow, stablehlo::PowOp)
  WEFT_COMPARISON(eq, EQ)
  WEFT_COMPARISON(ne, NE)
  WEFT_COMPARISON(operator<, LT)
  WEFT_COMPARISON(operator<=, LE)
  WEFT_COMPARISON(operator>, GT)
  WEFT_COMPARISON(operator>=, GE)

#undef WEFT_UNARY
#undef WEFT_MIXED
#undef WEFT_BINARY
#undef WEFT_COMPARISON

  friend Expr select(Expr p, Expr x, Expr y) { return p.with(p.builder().select(p, x, y)); }
  friend Expr select(Expr p, Expr x, Number y) { return select(p, x, x.with(y)); }
  friend Expr select(Expr p, Number x, Expr y) { return select(p, y.with(x), y); }

 private:
  Builder* builder_;
  mlir::Value value_;
};

}  // namespace weft::ir
