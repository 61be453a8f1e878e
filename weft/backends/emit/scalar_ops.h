// What each elementwise op does to one element, or to a vector of them.
//
// In registers, a bool is an i1, and an f16 or bf16 is its 16 bits: each op widens it to f32 and
// rounds again, and ops that only move it keep every bit.

#pragma once

#include "weft/backends/emit/code_builder.h"
#include "weft/ir/types.h"

namespace weft {

// A back end's transcendental functions of f32 and f64, by the name of libm's f64 form.
using MathLibrary = mlir::Value (*)(CodeBuilder& b, llvm::StringRef name,
                                    mlir::ValueRange arguments);

// What a processor does in one instruction.
struct FastOps {
  bool f64_vectors = false, rounding_to_bf16 = false;
};

class ScalarOps {
 public:
  using Value = mlir::Value;

  ScalarOps(CodeBuilder& builder, MathLibrary math, FastOps fast)
      : b_(builder), math_(math), fast_(fast) {}

  static bool supports(mlir::Operation* op);

  mlir::Type register_type(DType dtype) const;
  mlir::Type memory_type(DType dtype) const { return register_type(dtype == boolean ? u8 : dtype); }

  Value constant(mlir::SplatElementsAttr splat) const;
  Value constant(DType dtype, ir::Number number) const;
  Value convert(Value x, DType from, DType to) const;
  Value apply(mlir::Operation* op, mlir::ValueRange operands) const;

 private:
  Value widen(Value x, DType dtype) const;
  Value narrow(Value x, DType dtype) const;

  CodeBuilder& b_;
  MathLibrary math_;
  FastOps fast_;
};

}  // namespace weft
