#include "weft/passes/expand/tiny_types.h"

namespace weft {
namespace {

using namespace stablehlo;
using ir::Expr;
using Specials = FloatFormat::Specials;

Expr decode_float(Expr bits, const FloatFormat& format) {
  const FloatFormat& wide = describe_dtype(f32).format;
  const Expr code = bits.to(i32), magnitude = code & (format.sign_bit() - 1);
  const Expr normal = ((magnitude << (wide.mantissa_bits - format.mantissa_bits)) +
                       ((wide.bias - format.bias) << wide.mantissa_bits))
                          .bitcast(f32);
  const Expr denormal =
      format.is_signed() ? magnitude.to(f32) * std::ldexp(1, 1 - format.bias - format.mantissa_bits)
                         : normal.with(std::ldexp(1, -format.bias));
  Expr size = select(magnitude < (1 << format.mantissa_bits), denormal, normal);
  size = select(magnitude > format.largest(), NAN, size);
  if (format.specials == Specials::ieee)
    size = select(eq(magnitude, format.overflow()), INFINITY, size);
  if (!format.is_signed()) return size;
  const Expr value = select(ne(code & format.sign_bit(), 0), -size, size);
  return format.specials == Specials::nan_negative_zero ? select(eq(code, format.nan()), NAN, value)
                                                        : value;
}

// From an f32 or an f64.
Expr encode_float(Expr x, const FloatFormat& format) {
  const FloatFormat& wide = describe_dtype(x.dtype()).format;
  const DType integer = ir::signed_of(x.dtype());
  const int dropped = wide.mantissa_bits - format.mantissa_bits;
  const Expr size = abs(x), bits = size.bitcast(integer);
  // Without a mantissa, the bit that decides a tie is the leading one.
  const Expr last_kept = format.is_signed() ? (bits >> dropped) & 1 : bits.with(1);
  Expr code = ((bits + (std::ldexp(1, dropped - 1) - 1) + last_kept) >> dropped) -
              ((wide.bias - format.bias) << format.mantissa_bits);
  if (format.is_signed()) {
    const Expr steps = size * std::ldexp(1, format.bias - 1 + format.mantissa_bits);
    code = select(size < std::ldexp(1, 1 - format.bias),
                  steps.apply<RoundNearestEvenOp>().to(integer), code);
  }
  code = select(ne(x, x), format.nan(), min(max(code, 0), format.overflow()));
  if (!format.is_signed()) return select(x.bitcast(integer) > 0, code, format.nan()).to(u8);
  Expr is_negative = x.bitcast(integer) < 0;
  if (format.specials == Specials::nan_negative_zero) is_negative = is_negative & ne(code, 0);
  return select(is_negative, code | format.sign_bit(), code).to(u8);
}

// These see an integer's bits rather than its value.
DType reading_of(mlir::Operation* op, DType dtype) {
  if (isa<ClzOp, PopulationCountOp, ShiftRightLogicalOp>(op)) return u4;
  return isa<ShiftRightArithmeticOp>(op) ? i4 : dtype;
}

}  // namespace

DType working_dtype(DType dtype) {
  if (!is_tiny(dtype)) return dtype;
  return is_float(dtype) ? f32 : dtype == i4 ? i8 : u8;
}

Expr decode_tiny(Expr bits, DType dtype) {
  if (is_float(dtype)) return decode_float(bits, describe_dtype(dtype).format);
  if (dtype == u4) return bits & 15;
  const Expr high = (bits << 4).bitcast(i8);
  return high.apply<ShiftRightArithmeticOp>(high.with(4));
}

Expr encode_tiny(Expr x, DType dtype) {
  if (is_float(dtype)) {
    const bool fits_f32 = x.dtype() == f32 || size_of(x.dtype()) <= 2;
    return encode_float(x.to(fits_f32 ? f32 : f64), describe_dtype(dtype).format);
  }
  if (is_float(x.dtype())) x = min(max(x.to(i8), dtype == i4 ? -8 : 0), dtype == i4 ? 7 : 15);
  return x.to(u8) & 15;
}

mlir::Value compute_tiny(ir::Builder& b, mlir::Operation* op, mlir::ValueRange operands) {
  const mlir::Value result = op->getResult(0);
  const DType dtype = ir::dtype_of(result);
  if (isa<BitcastConvertOp>(op)) return b.bitcast(operands[0], is_tiny(dtype) ? u8 : dtype);
  ir::Values wide(operands);
  for (auto [value, type] : llvm::zip(wide, op->getOperandTypes())) {
    const DType own = ir::dtype_of(type);
    if (is_tiny(own))
      value = decode_tiny(Expr(b, value), reading_of(op, own)).to(working_dtype(own));
  }
  Expr value(b, isa<ConvertOp>(op) ? wide[0] : nullptr);
  if (!isa<ConvertOp>(op)) {
    mlir::Operation* copy = b.clone(*op);
    copy->setOperands(wide);
    copy->getResult(0).setType(b.type(working_dtype(dtype), ir::shape_of(result)));
    value = value.with(copy->getResult(0));
  }
  if (isa<ClzOp>(op)) value = value - 4;
  return is_tiny(dtype) ? encode_tiny(value, dtype) : value.to(dtype);
}

}  // namespace weft
