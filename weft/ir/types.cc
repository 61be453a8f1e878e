#include "weft/ir/types.h"

#include <algorithm>
#include <cmath>
#include <cstring>

#include "llvm/ADT/APSInt.h"

#include "weft/ir/ops.h"
#include "weft/runtime/base/status.h"

namespace weft::ir {
namespace {

using DTypeKind = DTypeInfo::Kind;

constexpr llvm::StringLiteral kAliasingOutput = "tf.aliasing_output";
constexpr llvm::StringLiteral kBufferDonor = "jax.buffer_donor";

llvm::APInt integer_bits(DType dtype, Number value) {
  if (dtype == boolean) return {1, value != 0};
  const unsigned width = 8 * size_of(dtype);
  if (std::isinf(value)) {
    const auto limit = value > 0 ? llvm::APSInt::getMaxValue : llvm::APSInt::getMinValue;
    return limit(width, is_unsigned_integer(dtype));
  }
  const auto magnitude = std::isnan(value) ? 0 : uint64_t(std::fmod(std::fabs(value), 0x1p64L));
  return llvm::APInt(64, value < 0 ? -magnitude : magnitude).trunc(width);
}

}  // namespace

Kinds kind_of(DType dtype) {
  switch (describe_dtype(dtype).kind) {
    case DTypeKind::boolean:
      return kBool;
    case DTypeKind::signed_integer:
      return kSigned;
    case DTypeKind::unsigned_integer:
      return kUnsigned;
    case DTypeKind::floating:
      return kFloat;
  }
  llvm_unreachable("every kind is handled");
}

bool is_tensor_of(mlir::Type type, Kinds kinds) {
  auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(type);
  if (!tensor || tensor.getEncoding() || !validate_shape(tensor.getShape()).ok()) return false;
  const std::optional<DType> dtype = find_dtype(type);
  return dtype && (kind_of(*dtype) & kinds);
}

mlir::Type element_type(mlir::MLIRContext* context, DType dtype) {
  switch (dtype) {
    case boolean:
      return mlir::IntegerType::get(context, 1);
    case f16:
      return mlir::Float16Type::get(context);
    case bf16:
      return mlir::BFloat16Type::get(context);
    case f32:
      return mlir::Float32Type::get(context);
    case f64:
      return mlir::Float64Type::get(context);
    case i8:
    case i16:
    case i32:
    case i64:
      return mlir::IntegerType::get(context, describe_dtype(dtype).bits);
    case u8:
    case u16:
    case u32:
    case u64:
      return mlir::IntegerType::get(context, describe_dtype(dtype).bits,
                                    mlir::IntegerType::Unsigned);
  }
  llvm_unreachable("every dtype is handled");
}

mlir::RankedTensorType tensor_type(mlir::MLIRContext* context, DType dtype, DimsRef shape) {
  return mlir::RankedTensorType::get(shape, element_type(context, dtype));
}

mlir::RankedTensorType tensor_type(mlir::MLIRContext* context, const ArrayType& type) {
  return tensor_type(context, type.dtype, type.shape);
}

std::optional<DType> find_dtype(mlir::Type type) {
  if (auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(type)) type = tensor.getElementType();
  if (type.isF32()) return f32;
  if (type.isF64()) return f64;
  if (type.isF16()) return f16;
  if (type.isBF16()) return bf16;
  if (type.isSignlessInteger(1)) return boolean;
  auto integer = llvm::dyn_cast<mlir::IntegerType>(type);
  if (!integer || integer.isSigned()) return std::nullopt;
  return dtype_with(integer.isUnsigned() ? DTypeKind::unsigned_integer : DTypeKind::signed_integer,
                    integer.getWidth());
}

DType dtype_of(mlir::Type type) { return *find_dtype(type); }

ArrayType array_type_of(mlir::Type type) {
  return {dtype_of(type), llvm::cast<mlir::RankedTensorType>(type).getShape().vec()};
}

DType unsigned_of(DType dtype) {
  return *dtype_with(DTypeKind::unsigned_integer, 8 * size_of(dtype));
}
DType signed_of(DType dtype) { return *dtype_with(DTypeKind::signed_integer, 8 * size_of(dtype)); }

mlir::DenseElementsAttr to_attribute(mlir::MLIRContext* context, const Array& array) {
  const mlir::RankedTensorType type = tensor_type(context, array.type());
  if (array.dtype() == boolean) {  // MLIR packs these into bits.
    const std::span<bool> flags = array.elements<bool>();
    return mlir::DenseElementsAttr::get(type, llvm::ArrayRef<bool>(flags.data(), flags.size()));
  }
  return mlir::DenseElementsAttr::getFromRawBuffer(
      type, llvm::ArrayRef(reinterpret_cast<const char*>(array.data()), array.type().byte_size()));
}

absl::StatusOr<Array> to_array(mlir::DenseElementsAttr attribute) {
  WEFT_ASSIGN_OR_RETURN(Array array, Array::allocate(array_type_of(attribute.getType())));
  const int64_t bytes = array.type().byte_size();
  if (array.dtype() == boolean) {
    llvm::copy(attribute.getValues<bool>(), array.elements<bool>().begin());
  } else if (bytes > 0) {
    // A splat holds one element, which is doubled until it fills the array.
    const llvm::ArrayRef<char> raw = attribute.getRawData();
    std::memcpy(array.data(), raw.data(), raw.size());
    for (int64_t filled = raw.size(); filled < bytes; filled *= 2) {
      std::memcpy(array.data() + filled, array.data(), std::min(filled, bytes - filled));
    }
  }
  return array;
}

mlir::DenseElementsAttr splat_attribute(mlir::RankedTensorType type, Number value) {
  auto real = llvm::dyn_cast<mlir::FloatType>(type.getElementType());
  if (!real) return mlir::DenseElementsAttr::get(type, integer_bits(dtype_of(type), value));
  llvm::APFloat rounded(static_cast<double>(value));
  bool inexact;
  rounded.convert(real.getFloatSemantics(), llvm::APFloat::rmNearestTiesToEven, &inexact);
  return mlir::DenseElementsAttr::get(type, rounded);
}

std::optional<Number> splat_value(mlir::Value value) {
  mlir::Operation* op = value.getDefiningOp();
  while (llvm::isa_and_present<stablehlo::BroadcastInDimOp, stablehlo::ReshapeOp>(op)) {
    op = op->getOperand(0).getDefiningOp();
  }
  auto constant = llvm::dyn_cast_if_present<stablehlo::ConstantOp>(op);
  if (!constant || !constant.getValue().isSplat()) return std::nullopt;
  const DType dtype = dtype_of(value);
  if (is_float(dtype)) return constant.getValue().getSplatValue<llvm::APFloat>().convertToDouble();
  const auto bits = constant.getValue().getSplatValue<llvm::APInt>();
  return is_signed_integer(dtype) ? Number(bits.getSExtValue()) : Number(bits.getZExtValue());
}

bool is_donated(mlir::func::FuncOp function, unsigned argument) {
  auto donor = function.getArgAttrOfType<mlir::BoolAttr>(argument, kBufferDonor);
  return (donor && donor.getValue()) || function.getArgAttr(argument, kAliasingOutput);
}

void set_donated(mlir::func::FuncOp function, unsigned argument) {
  function.setArgAttr(argument, kBufferDonor, mlir::BoolAttr::get(function.getContext(), true));
}

std::optional<unsigned> aliased_result(mlir::func::FuncOp function, unsigned argument) {
  auto output = function.getArgAttrOfType<mlir::IntegerAttr>(argument, kAliasingOutput);
  if (!output || output.getValue().uge(function.getNumResults())) return std::nullopt;
  const unsigned result = output.getValue().getZExtValue();
  if (function.getResultTypes()[result] != function.getArgumentTypes()[argument]) return {};
  return result;
}

Signature signature_of(mlir::func::FuncOp function) {
  Signature signature;
  for (mlir::Type type : function.getArgumentTypes()) {
    signature.arguments.push_back({array_type_of(type)});
  }
  for (mlir::Type type : function.getResultTypes()) {
    signature.results.push_back({array_type_of(type)});
  }
  return signature;
}

}  // namespace weft::ir
