// Between the runtime's types and MLIR's. As in StableHLO, iN is signed, uiN unsigned and i1 bool.

#pragma once

#include <optional>

#include "mlir/Dialect/Func/IR/FuncOps.h"
#include "mlir/IR/BuiltinAttributes.h"
#include "mlir/IR/BuiltinTypes.h"

#include "weft/runtime/base/array.h"
#include "weft/runtime/program/executable.h"

namespace weft::ir {

// Sizes, or the numbers of dimensions.
using Dims = llvm::SmallVector<int64_t>;
using DimsRef = llvm::ArrayRef<int64_t>;
using Values = llvm::SmallVector<mlir::Value>;

// Holds every value of every real element type exactly.
using Number = long double;

// Sets of element types.
enum Kinds : unsigned {
  kBool = 1,
  kSigned = 2,
  kUnsigned = 4,
  kFloat = 8,
  kComplex = 16,
  kInexact = kFloat | kComplex,
  kInteger = kSigned | kUnsigned,
  kBoolOrInteger = kBool | kInteger,
  kSignedOrInexact = kSigned | kInexact,
  kReal = kInteger | kFloat,
  kOrdered = kBool | kReal,
  kNumber = kReal | kComplex,
  kAnyKind = kBool | kNumber,
};
Kinds kind_of(DType dtype);

// Whether `type` is a tensor with a static shape within weft's limits, and elements among `kinds`.
bool is_tensor_of(mlir::Type type, Kinds kinds);

mlir::Type element_type(mlir::MLIRContext* context, DType dtype);
mlir::RankedTensorType tensor_type(mlir::MLIRContext* context, DType dtype, DimsRef shape);
mlir::RankedTensorType tensor_type(mlir::MLIRContext* context, const ArrayType& type);

// Of an element type or a tensor type; nothing if weft lacks it.
std::optional<DType> find_dtype(mlir::Type type);

// These take the types and values of verified IR.
DType dtype_of(mlir::Type type);
ArrayType array_type_of(mlir::Type type);
inline DType dtype_of(mlir::Value value) { return dtype_of(value.getType()); }
inline ArrayType array_type_of(mlir::Value value) { return array_type_of(value.getType()); }
inline mlir::RankedTensorType type_of(mlir::Value value) {
  return llvm::cast<mlir::RankedTensorType>(value.getType());
}
inline DimsRef shape_of(mlir::Value value) { return type_of(value).getShape(); }
inline int64_t rank_of(mlir::Value value) { return type_of(value).getRank(); }
inline int64_t element_count(mlir::Value value) { return type_of(value).getNumElements(); }

inline int bits_of(DType dtype) { return describe_dtype(dtype).bits; }
// The unsigned integer type as wide as `dtype`, and the signed one.
DType unsigned_of(DType dtype);
DType signed_of(DType dtype);

mlir::DenseElementsAttr to_attribute(mlir::MLIRContext* context, const Array& array);
absl::StatusOr<Array> to_array(mlir::DenseElementsAttr attribute);
// Floats round to nearest. An integer type takes an infinity as its limit, and otherwise wraps.
mlir::DenseElementsAttr splat_attribute(mlir::RankedTensorType type, Number value);

// The value of every element, if `value` is a splat constant, or a broadcast or reshape of one, and
// has no imaginary part.
std::optional<Number> splat_value(mlir::Value value);

// Whether the argument is marked tf.aliasing_output or jax.buffer_donor.
bool is_donated(mlir::func::FuncOp function, unsigned argument);
void set_donated(mlir::func::FuncOp function, unsigned argument);
// The result that tf.aliasing_output asks to be left in the argument's memory, if their types
// agree.
std::optional<unsigned> aliased_result(mlir::func::FuncOp function, unsigned argument);

// `lower-types` leaves this on @main and on calls: the types that their tensors had, and that the
// runtime still sees in the same bytes.
inline constexpr llvm::StringLiteral kDeclaredType = "weft.declared_type";
// Of a call's operands, and then of its results.
std::vector<ArrayType> declared_types(mlir::Operation* call);
// The function's types, with nothing overwritten.
Signature signature_of(mlir::func::FuncOp function);

}  // namespace weft::ir
