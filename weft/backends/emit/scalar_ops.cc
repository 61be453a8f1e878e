#include "weft/backends/emit/scalar_ops.h"

#include <limits>

#include "llvm/ADT/StringMap.h"
#include "mlir/IR/Matchers.h"

#include "weft/ir/ops.h"

namespace weft {
namespace {

using mlir::Value;
using enum Relation;

constexpr double kInfinity = std::numeric_limits<double>::infinity();

Sign sign_of(DType dtype) { return Sign{is_signed_integer(dtype)}; }
bool is_narrow_float(DType dtype) { return dtype == f16 || dtype == bf16; }
int bits_of(DType dtype) { return 8 * size_of(dtype); }

// One application of an op. Narrow floats have been widened.
struct Site {
  CodeBuilder& b;
  MathLibrary library;
  bool has_fast_f64;
  DType dtype;  // Of the last operand.
  Value x, y, z;

  Sign sign() const { return sign_of(dtype); }
  Value math(llvm::StringRef name) const { return library(b, name, y ? Values{x, y} : Values{x}); }
};

// x / 0 has every bit set, x % 0 is x, and the one quotient that overflows wraps. Nothing traps.
Value divide_integers(const Site& s, bool wants_remainder) {
  CodeBuilder& b = s.b;
  const Value by_zero = b.compare(s.y, eq, 0);
  Value is_special = by_zero;
  if (is_signed_integer(s.dtype)) {
    const Value is_lowest = b.compare(s.x, eq, uint64_t{1} << (bits_of(s.dtype) - 1));
    is_special = b.bit_or(by_zero, b.bit_and(is_lowest, b.compare(s.y, eq, -1)));
  }
  const Value divisor = b.select(is_special, 1, s.y);
  // No processor divides vectors of integers, but the quotient of two f64 is exact enough.
  if (s.has_fast_f64 && size_of(s.dtype) <= 4 && std::max(width_of(s.x), width_of(s.y)) > 1 &&
      !mlir::matchPattern(s.y, mlir::m_Constant())) {
    const auto wide = [&](Value v) { return b.convert(v, b.float_type(64), s.sign()); };
    const Value quotient =
        b.truncate(b.div(wide(s.x), wide(divisor)), scalar_type_of(s.x), s.sign());
    return wants_remainder ? b.select(by_zero, s.x, b.sub(s.x, b.mul(quotient, divisor)))
                           : b.select(by_zero, -1, quotient);
  }
  return wants_remainder ? b.select(by_zero, s.x, b.rem(s.x, divisor, s.sign()))
                         : b.select(by_zero, -1, b.div(s.x, divisor, s.sign()));
}

Value power_of_integers(const Site& s) {
  CodeBuilder& b = s.b;
  const int64_t width = std::max(width_of(s.x), width_of(s.y));
  const Values start = {b.splat(b.like(s.x, 1), width), b.splat(s.x, width), b.splat(s.y, width)};
  const Value power =
      b.for_loop(0, bits_of(s.dtype), start, [&](Value, mlir::ValueRange now) -> Values {
        const Value is_odd = b.compare(b.bit_and(now[2], 1), ne, 0);
        return {b.select(is_odd, b.mul(now[0], now[1]), now[0]), b.mul(now[1], now[1]),
                b.shift_right(now[2], 1, Sign::is_unsigned)};
      })[0];
  if (!is_signed_integer(s.dtype)) return power;
  // A negative power is a fraction, unless the base is 1 or -1.
  const Value is_fraction =
      b.bit_and(b.compare(s.y, lt, 0), b.compare(b.unary(Unary::abs, s.x), ne, 1));
  return b.select(is_fraction, 0, power);
}

Value shift_count(const Site& s) { return s.b.min(s.y, bits_of(s.dtype) - 1, Sign::is_unsigned); }

Value zero_if_shifted_out(const Site& s, Value shifted) {
  return s.b.select(s.b.compare(s.y, lt, bits_of(s.dtype), Sign::is_unsigned), shifted, 0);
}

using Rule = Value (*)(const Site& s);

template <Unary kFunction>
Value unary(const Site& s) {
  return s.b.unary(kFunction, s.x);
}

// clang-format off
const llvm::StringMap<Rule>& rules() {
  using S = const Site&;
  static const llvm::StringMap<Rule> table = {
    {"abs", unary<Unary::abs>},
    {"add", [](S s) { return s.dtype == boolean ? s.b.bit_or(s.x, s.y) : s.b.add(s.x, s.y); }},
    {"and", [](S s) { return s.b.bit_and(s.x, s.y); }},
    {"atan2", [](S s) { return s.math("atan2"); }},
    {"cbrt", [](S s) { return s.math("cbrt"); }},
    {"ceil", unary<Unary::ceil>},
    {"clamp", [](S s) { return s.b.min(s.b.max(s.y, s.x, s.sign()), s.z, s.sign()); }},
    {"cosine", [](S s) { return s.math("cos"); }},
    {"count_leading_zeros", unary<Unary::leading_zeros>},
    {"divide", [](S s) { return is_float(s.dtype) ? s.b.div(s.x, s.y) : divide_integers(s, false); }},
    {"erf", [](S s) { return s.math("erf"); }},
    {"exp2", [](S s) { return s.math("exp2"); }},
    {"exponential", [](S s) { return s.math("exp"); }},
    {"exponential_minus_one", [](S s) { return s.math("expm1"); }},
    {"floor", unary<Unary::floor>},
    {"fma", [](S s) { return s.b.fma(s.x, s.y, s.z); }},
    {"is_finite", [](S s) { return s.b.compare(s.b.unary(Unary::abs, s.x), lt, kInfinity); }},
    {"log", [](S s) { return s.math("log"); }},
    {"log2", [](S s) { return s.math("log2"); }},
    {"log_plus_one", [](S s) { return s.math("log1p"); }},
    {"logistic", [](S s) { return s.b.div(1, s.b.add(1, s.library(s.b, "exp", s.b.unary(Unary::negate, s.x)))); }},
    {"maximum", [](S s) { return s.b.max(s.x, s.y, s.sign()); }},
    {"minimum", [](S s) { return s.b.min(s.x, s.y, s.sign()); }},
    {"multiply", [](S s) { return s.b.mul(s.x, s.y); }},
    {"negate", unary<Unary::negate>},
    {"not", [](S s) { return s.b.bit_xor(s.x, -1); }},
    {"or", [](S s) { return s.b.bit_or(s.x, s.y); }},
    {"popcnt", unary<Unary::count_ones>},
    {"power", [](S s) { return is_float(s.dtype) ? s.math("pow") : power_of_integers(s); }},
    {"remainder", [](S s) { return is_float(s.dtype) ? s.math("fmod") : divide_integers(s, true); }},
    {"round_nearest_afz", unary<Unary::round_away>},
    {"round_nearest_even", unary<Unary::round_even>},
    {"rsqrt", [](S s) { return s.b.div(1, s.b.unary(Unary::sqrt, s.x)); }},
    {"shift_left", [](S s) { return zero_if_shifted_out(s, s.b.shift_left(s.x, shift_count(s))); }},
    {"shift_right_arithmetic", [](S s) { return s.b.shift_right(s.x, shift_count(s), Sign::is_signed); }},
    {"shift_right_logical", [](S s) { return zero_if_shifted_out(s, s.b.shift_right(s.x, shift_count(s), Sign::is_unsigned)); }},
    {"sign", [](S s) { return s.b.select(s.b.compare(s.x, gt, 0), 1, s.b.select(s.b.compare(s.x, lt, 0), -1, s.x)); }},
    {"sine", [](S s) { return s.math("sin"); }},
    {"sqrt", unary<Unary::sqrt>},
    {"subtract", [](S s) { return s.b.sub(s.x, s.y); }},
    {"tan", [](S s) { return s.math("tan"); }},
    {"tanh", [](S s) { return s.math("tanh"); }},
    {"xor", [](S s) { return s.b.bit_xor(s.x, s.y); }},
  };
  return table;
}
// clang-format on

// A signed integer that is ordered as IEEE's totalOrder has the float.
Value total_order_key(CodeBuilder& b, Value x, DType dtype) {
  const Value bits = b.bitcast(x, b.integer_type(bits_of(dtype)));
  const Value sign = b.shift_right(bits, bits_of(dtype) - 1, Sign::is_signed);
  return b.bit_xor(bits, b.shift_right(sign, 1, Sign::is_unsigned));
}

// Works on the bits: rounds the mantissa to even, then overflows and flushes as the narrower
// exponent would.
Value reduce_precision(CodeBuilder& b, Value x, DType dtype, int64_t exponent, int64_t mantissa) {
  const int own_mantissa = dtype == f64 ? 52 : dtype == f32 ? 23 : dtype == f16 ? 10 : 7;
  const int own_exponent = bits_of(dtype) - 1 - own_mantissa;
  const uint64_t magnitude_mask = llvm::maskTrailingOnes<uint64_t>(bits_of(dtype) - 1);
  const uint64_t infinity = magnitude_mask >> own_mantissa << own_mantissa;
  const Value original = b.bitcast(x, b.integer_type(bits_of(dtype)));
  Value bits = original;
  if (const int64_t dropped = own_mantissa - mantissa; dropped > 0) {
    const Value last_kept = b.bit_and(b.shift_right(bits, dropped, Sign::is_unsigned), 1);
    bits = b.add(bits, b.add(last_kept, llvm::maskTrailingOnes<uint64_t>(dropped - 1)));
    bits = b.bit_and(bits, ~llvm::maskTrailingOnes<uint64_t>(dropped));
  }
  if (exponent < own_exponent) {
    const uint64_t own_bias = (1 << (own_exponent - 1)) - 1, bias = (1 << (exponent - 1)) - 1;
    const Value field = b.bit_and(bits, infinity), zero = b.bit_and(bits, ~magnitude_mask);
    bits = b.select(b.compare(field, gt, (own_bias + bias) << own_mantissa),
                    b.bit_or(zero, infinity), bits);
    bits = b.select(b.compare(field, le, (own_bias - bias) << own_mantissa), zero, bits);
  }
  const Value is_nan = b.compare(b.bit_and(original, magnitude_mask), gt, infinity);
  return b.bitcast(b.select(is_nan, original, bits), scalar_type_of(x));
}

// IEEE's maximum or minimum in fewer steps than LLVM's, for a reduction whose steps wait for each
// other. The two selects differ only where there are two zeros, or a NaN, which the sum passes on.
Value running_extreme(CodeBuilder& b, Value x, Value y, bool is_maximum) {
  const int bits = scalar_type_of(x).getIntOrFloatBitWidth();
  const auto first_if_beyond = [&](Value first, Value second) {
    return b.bitcast(b.select(b.compare(first, is_maximum ? gt : lt, second), first, second),
                     b.integer_type(bits));
  };
  const Value one = first_if_beyond(x, y), other = first_if_beyond(y, x);
  Value either = b.bit_or(one, other);
  if (is_maximum)
    either = b.bit_xor(either, b.bit_and(b.bit_xor(one, other), uint64_t{1} << (bits - 1)));
  const Value has_nan = b.bit_or(b.compare(x, ne, x), b.compare(y, ne, y));
  return b.select(has_nan, b.add(x, y), b.bitcast(either, scalar_type_of(x)));
}

// To f32, rounding to odd, so that rounding once more gives what one rounding would.
Value truncate_to_odd(CodeBuilder& b, Value x) {
  const Value nearest = b.convert(x, b.float_type(32));
  const Value size = b.unary(Unary::abs, x);
  const Value rounded_size = b.unary(Unary::abs, b.convert(nearest, b.float_type(64)));
  const Value bits = b.bitcast(nearest, b.integer_type(32));
  const Value odd = b.select(b.compare(rounded_size, gt, size), b.bit_or(b.sub(bits, 1), 1),
                             b.select(b.compare(rounded_size, lt, size), b.bit_or(bits, 1), bits));
  return b.bitcast(odd, b.float_type(32));
}

}  // namespace

bool ScalarOps::supports(mlir::Operation* op) {
  using namespace stablehlo;
  return isa<SelectOp, CompareOp, ConvertOp, BitcastConvertOp, ReducePrecisionOp>(op) ||
         rules().contains(op->getName().stripDialect());
}

mlir::Type ScalarOps::register_type(DType dtype) const {
  if (dtype == f32 || dtype == f64) return b_.float_type(bits_of(dtype));
  return b_.integer_type(dtype == boolean ? 1 : bits_of(dtype));
}

Value ScalarOps::constant(mlir::SplatElementsAttr splat) const {
  const DType dtype = ir::dtype_of(splat.getType());
  const llvm::APInt bits = is_float(dtype) ? splat.getSplatValue<llvm::APFloat>().bitcastToAPInt()
                                           : splat.getSplatValue<llvm::APInt>();
  return b_.bitcast(b_.constant(b_.integer_type(bits.getBitWidth()), bits.getZExtValue()),
                    register_type(dtype));
}

Value ScalarOps::constant(DType dtype, ir::Number number) const {
  if (is_float(dtype))
    return convert(b_.constant(b_.float_type(64), static_cast<double>(number)), f64, dtype);
  return b_.constant(register_type(dtype), number < 0
                                               ? static_cast<uint64_t>(static_cast<int64_t>(number))
                                               : static_cast<uint64_t>(number));
}

Value ScalarOps::widen(Value x, DType dtype) const {
  if (dtype == f16) return b_.convert(b_.bitcast(x, b_.half_type()), b_.float_type(32));
  if (dtype != bf16) return x;
  return b_.bitcast(b_.shift_left(b_.convert(x, b_.integer_type(32), Sign::is_unsigned), 16),
                    b_.float_type(32));
}

Value ScalarOps::narrow(Value x, DType dtype) const {
  if (dtype == f16) return b_.bitcast(b_.convert(x, b_.half_type()), b_.integer_type(16));
  if (dtype != bf16) return x;
  if (fast_.rounding_to_bf16) return b_.bitcast(b_.convert(x, b_.bf16_type()), b_.integer_type(16));
  constexpr int kQuietBit = 1 << 22;
  const Value bits = b_.bitcast(x, b_.integer_type(32));
  const Value last_kept = b_.bit_and(b_.shift_right(bits, 16, Sign::is_unsigned), 1);
  const Value rounded = b_.select(b_.compare(x, ne, x), b_.bit_or(bits, kQuietBit),
                                  b_.add(bits, b_.add(last_kept, 0x7fff)));
  return b_.convert(b_.shift_right(rounded, 16, Sign::is_unsigned), b_.integer_type(16));
}

Value ScalarOps::convert(Value x, DType from, DType to) const {
  if (from == to) return x;
  x = widen(x, from);
  if (to == boolean) return b_.compare(x, ne, 0);
  const Sign sign = sign_of(is_float(from) ? to : from);
  if (!is_narrow_float(to)) return b_.convert(x, register_type(to), sign);
  const bool fits_f32 = from == f32 || size_of(from) <= 2;
  return narrow(fits_f32 ? b_.convert(x, b_.float_type(32), sign)
                         : truncate_to_odd(b_, b_.convert(x, b_.float_type(64), sign)),
                to);
}

Value ScalarOps::apply(mlir::Operation* op, mlir::ValueRange operands) const {
  using namespace stablehlo;
  const DType from = ir::dtype_of(op->getOperands().back()), to = ir::dtype_of(op->getResult(0));
  if (isa<SelectOp>(op)) return b_.select(operands[0], operands[1], operands[2]);
  if (isa<ConvertOp>(op)) return convert(operands[0], from, to);
  if (isa<BitcastConvertOp>(op)) return b_.bitcast(operands[0], register_type(to));
  if (auto reduce = dyn_cast<ReducePrecisionOp>(op)) {
    return reduce_precision(b_, operands[0], from, reduce.getExponentBits(),
                            reduce.getMantissaBits());
  }
  const auto wide = [&](size_t i) {
    return i < operands.size() ? widen(operands[i], from) : Value();
  };
  if (auto compare = dyn_cast<CompareOp>(op)) {
    static constexpr Relation kRelations[] = {eq, ne, ge, gt, le, lt};
    const Relation relation = kRelations[static_cast<int>(compare.getComparisonDirection())];
    if (!is_float(from) || !compare.is_total_order())
      return b_.compare(wide(0), relation, wide(1), sign_of(from));
    return b_.compare(total_order_key(b_, operands[0], from), relation,
                      total_order_key(b_, operands[1], from));
  }
  if (isa<MaxOp, MinOp>(op) && isa<ReduceOp>(op->getParentOp()) && is_float(from) &&
      width_of(operands[0]) > 1)
    return narrow(running_extreme(b_, wide(0), wide(1), isa<MaxOp>(op)), to);
  const Rule rule = rules().lookup(op->getName().stripDialect());
  return narrow(rule({b_, math_, fast_.f64_vectors, from, wide(0), wide(1), wide(2)}), to);
}

}  // namespace weft
