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

struct FloatType {
  DType dtype;
  mlir::Type (*get)(mlir::MLIRContext*);
  bool (*matches)(mlir::Type);
};

template <typename Type>
constexpr FloatType float_type(DType dtype) {
  return {dtype, [](mlir::MLIRContext* context) -> mlir::Type { return Type::get(context); },
          [](mlir::Type type) { return llvm::isa<Type>(type); }};
}

constexpr FloatType kFloatTypes[] = {float_type<mlir::Float32Type>(f32),
                                     float_type<mlir::Float64Type>(f64),
                                     float_type<mlir::BFloat16Type>(bf16),
                                     float_type<mlir::Float16Type>(f16),
                                     float_type<mlir::Float8E3M4Type>(f8e3m4),
                                     float_type<mlir::Float8E4M3Type>(f8e4m3),
                                     float_type<mlir::Float8E4M3FNType>(f8e4m3fn),
                                     float_type<mlir::Float8E4M3FNUZType>(f8e4m3fnuz),
                                     float_type<mlir::Float8E4M3B11FNUZType>(f8e4m3b11fnuz),
                                     float_type<mlir::Float8E5M2Type>(f8e5m2),
                                     float_type<mlir::Float8E5M2FNUZType>(f8e5m2fnuz),
                                     float_type<mlir::Float8E8M0FNUType>(f8e8m0fnu),
                                     float_type<mlir::Float4E2M1FNType>(f4e2m1fn)};

llvm::APFloat float_bits(mlir::Type type, Number value) {
  const llvm::fltSemantics& format = llvm::cast<mlir::FloatType>(type).getFloatSemantics();
  if (const DType dtype = dtype_of(type); is_tiny(dtype)) {
    return {format, llvm::APInt(bits_of(dtype), to_bits(dtype, value))};
  }
  llvm::APFloat rounded(static_cast<double>(value));
  bool inexact;
  rounded.convert(format, llvm::APFloat::rmNearestTiesToEven, &inexact);
  return rounded;
}

std::vector<ArrayType> array_types_of(mlir::FunctionType type) {
  std::vector<ArrayType> types;
  for (const mlir::Type each : llvm::concat<const mlir::Type>(type.getInputs(), type.getResults()))
    types.push_back(array_type_of(each));
  return types;
}

mlir::FunctionType declared_or(mlir::Operation* op, mlir::FunctionType own) {
  const auto declared = op->getAttrOfType<mlir::TypeAttr>(kDeclaredType);
  return declared ? llvm::cast<mlir::FunctionType>(declared.getValue()) : own;
}

llvm::APInt integer_bits(DType dtype, Number value) {
  if (dtype == boolean) return {1, value != 0};
  const unsigned width = bits_of(dtype);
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
    case DTypeKind::complex:
      return kComplex;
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
  switch (describe_dtype(dtype).kind) {
    case DTypeKind::boolean:
      return mlir::IntegerType::get(context, 1);
    case DTypeKind::signed_integer:
      return mlir::IntegerType::get(context, bits_of(dtype));
    case DTypeKind::unsigned_integer:
      return mlir::IntegerType::get(context, bits_of(dtype), mlir::IntegerType::Unsigned);
    case DTypeKind::floating:
      return std::ranges::find(kFloatTypes, dtype, &FloatType::dtype)->get(context);
    case DTypeKind::complex:
      return mlir::ComplexType::get(element_type(context, real_dtype(dtype)));
  }
  llvm_unreachable("every kind is handled");
}

mlir::RankedTensorType tensor_type(mlir::MLIRContext* context, DType dtype, DimsRef shape) {
  return mlir::RankedTensorType::get(shape, element_type(context, dtype));
}

mlir::RankedTensorType tensor_type(mlir::MLIRContext* context, const ArrayType& type) {
  return tensor_type(context, type.dtype, type.shape);
}

std::optional<DType> find_dtype(mlir::Type type) {
  if (auto tensor = llvm::dyn_cast<mlir::RankedTensorType>(type)) type = tensor.getElementType();
  if (llvm::isa<mlir::FloatType>(type)) {
    const auto* found =
        llvm::find_if(kFloatTypes, [&](const FloatType& each) { return each.matches(type); });
    return found == std::end(kFloatTypes) ? std::nullopt : std::optional(found->dtype);
  }
  if (auto complex = llvm::dyn_cast<mlir::ComplexType>(type)) {
    if (complex.getElementType().isF32()) return c64;
    return complex.getElementType().isF64() ? std::optional(c128) : std::nullopt;
  }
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

DType unsigned_of(DType dtype) { return *dtype_with(DTypeKind::unsigned_integer, bits_of(dtype)); }
DType signed_of(DType dtype) { return *dtype_with(DTypeKind::signed_integer, bits_of(dtype)); }

mlir::DenseElementsAttr to_attribute(mlir::MLIRContext* context, const Array& array) {
  const mlir::RankedTensorType type = tensor_type(context, array.type());
  if (array.dtype() == boolean) {  // MLIR packs these into bits.
    const std::span<bool> flags = array.elements<bool>();
    return mlir::DenseElementsAttr::get(type, llvm::ArrayRef<bool>(flags.data(), flags.size()));
  }
  const llvm::ArrayRef bytes(reinterpret_cast<const char*>(array.data()), array.type().byte_size());
  if (bits_of(array.dtype()) != 4) return mlir::DenseElementsAttr::getFromRawBuffer(type, bytes);
  return mlir::DenseElementsAttr::getFromRawBuffer(
      type, llvm::map_to_vector(bytes, [](char byte) -> char { return byte & 15; }));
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
  const DType dtype = dtype_of(type);
  if (!is_inexact(dtype)) return mlir::DenseElementsAttr::get(type, integer_bits(dtype, value));
  const mlir::Type real = element_type(type.getContext(), real_dtype(dtype));
  if (is_float(dtype)) return mlir::DenseElementsAttr::get(type, float_bits(real, value));
  return mlir::DenseElementsAttr::get(type,
                                      std::complex(float_bits(real, value), float_bits(real, 0)));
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
  if (is_complex(dtype)) {
    const auto z = constant.getValue().getSplatValue<std::complex<llvm::APFloat>>();
    return z.imag().isPosZero() ? std::optional<Number>(z.real().convertToDouble()) : std::nullopt;
  }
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

std::vector<ArrayType> declared_types(mlir::Operation* call) {
  return array_types_of(
      declared_or(call, mlir::FunctionType::get(call->getContext(), call->getOperandTypes(),
                                                call->getResultTypes())));
}

Signature signature_of(mlir::func::FuncOp function) {
  const mlir::FunctionType declared = declared_or(function, function.getFunctionType());
  Signature signature;
  for (mlir::Type type : declared.getInputs()) {
    signature.arguments.push_back({array_type_of(type)});
  }
  for (mlir::Type type : declared.getResults()) {
    signature.results.push_back({array_type_of(type)});
  }
  return signature;
}

}  // namespace weft::ir
