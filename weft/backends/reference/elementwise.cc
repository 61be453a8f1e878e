#include <algorithm>
#include <bit>
#include <cmath>
#include <compare>

#include "llvm/ADT/TypeSwitch.h"

#include "weft/backends/reference/elements.h"
#include "weft/backends/reference/special_functions.h"
#include "weft/backends/reference/steps.h"
#include "weft/ir/ops.h"
#include "weft/ir/types.h"
#include "weft/runtime/base/status.h"

namespace weft::reference {
namespace {

using namespace stablehlo;

// Holds any integer element, and the sum or quotient of any two. Storing it wraps.
using Integer = __int128;
using Unsigned = unsigned __int128;

Integer load_integer(const Array& array, int64_t position) {
  const uint64_t bits = load_bits(array, position);
  return is_signed_integer(array.dtype()) ? Integer(int64_t(bits)) : Integer(bits);
}

uint64_t low_bits(Integer x, int width) { return uint64_t(x) << (64 - width) >> (64 - width); }

double maximum(double x, double y) {
  if (std::isnan(x) || std::isnan(y)) return x + y;
  return x > y || (x == y && std::signbit(y)) ? x : y;
}

double log_gamma(double x) {
  int sign;  // std::lgamma would leave it in a global.
  return lgamma_r(x, &sign);
}

Integer power(Integer base, Integer exponent) {
  if (exponent < 0 && base != 1 && base != -1) return 0;
  uint64_t result = 1, square = base;
  for (uint64_t rest = exponent; rest != 0; rest /= 2, square *= square) {
    if (rest % 2 == 1) result *= square;
  }
  return result;
}

Integer shift_right_arithmetic(Integer x, Integer amount, int width) {
  const int64_t as_signed = int64_t(uint64_t(x) << (64 - width)) >> (64 - width);
  return as_signed >> std::min<uint64_t>(amount, 63);
}

// What an op does to floats, and to integers `width` bits wide. A bool is an integer of width 1,
// and any result but 0 is true. A unary op ignores y.
struct Row {
  llvm::StringLiteral name;
  double (*real)(double x, double y);
  Integer (*integer)(Integer x, Integer y, int width) = nullptr;
};

#define REAL(value) \
  []([[maybe_unused]] double x, [[maybe_unused]] double y) -> double { return value; }
#define INTEGER(value) \
  [](Integer x, [[maybe_unused]] Integer y, [[maybe_unused]] int width) -> Integer { return value; }

constexpr Row kRows[] = {
    {"stablehlo.abs", REAL(std::abs(x)), INTEGER(x < 0 ? -x : x)},
    {"stablehlo.add", REAL(x + y), INTEGER(x + y)},
    {"stablehlo.and", nullptr, INTEGER(x & y)},
    {"stablehlo.atan2", REAL(std::atan2(x, y))},
    {"stablehlo.cbrt", REAL(std::cbrt(static_cast<long double>(x)))},
    {"stablehlo.ceil", REAL(x == 0 ? x * 0 : std::ceil(x))},
    {"stablehlo.cosine", REAL(std::cos(x))},
    {"stablehlo.count_leading_zeros", nullptr, INTEGER(width - std::bit_width(low_bits(x, width)))},
    {"stablehlo.divide", REAL(x / y), INTEGER(y == 0 ? -1 : x / y)},
    {"stablehlo.exp2", REAL(std::exp2(x))},
    {"stablehlo.exponential", REAL(std::exp(x))},
    {"stablehlo.exponential_minus_one", REAL(std::expm1(x))},
    {"stablehlo.floor", REAL(x == 0 ? x * 0 : std::floor(x))},
    {"stablehlo.imag", REAL(0)},
    {"stablehlo.is_finite", REAL(std::isfinite(x))},
    {"stablehlo.log", REAL(std::log(x))},
    {"stablehlo.log2", REAL(std::log2(x))},
    {"stablehlo.log_plus_one", REAL(std::log1p(x))},
    {"stablehlo.logistic", REAL(1 / (1 + std::exp(-x)))},
    {"stablehlo.maximum", REAL(maximum(x, y)), INTEGER(std::max(x, y))},
    {"stablehlo.minimum", REAL(-maximum(-x, -y)), INTEGER(std::min(x, y))},
    {"stablehlo.multiply", REAL(x * y), INTEGER(Unsigned(x) * Unsigned(y))},
    {"stablehlo.negate", REAL(-x), INTEGER(-x)},
    {"stablehlo.not", nullptr, INTEGER(low_bits(~x, width))},
    {"stablehlo.or", nullptr, INTEGER(x | y)},
    {"stablehlo.popcnt", nullptr, INTEGER(std::popcount(low_bits(x, width)))},
    {"stablehlo.power", REAL(std::pow(x, y)), INTEGER(power(x, y))},
    {"stablehlo.real", REAL(x)},
    {"stablehlo.remainder", REAL(std::fmod(x, y)), INTEGER(y == 0 ? x : x % y)},
    {"stablehlo.round_nearest_afz", REAL(std::round(x))},
    {"stablehlo.round_nearest_even", REAL(std::nearbyint(x))},
    {"stablehlo.rsqrt", REAL(1 / std::sqrt(x))},
    {"stablehlo.shift_left", nullptr, INTEGER(y < 0 || y >= width ? 0 : uint64_t(x) << y)},
    {"stablehlo.shift_right_arithmetic", nullptr, shift_right_arithmetic},
    {"stablehlo.shift_right_logical", nullptr,
     INTEGER(y < 0 || y >= width ? 0 : low_bits(x, width) >> y)},
    {"stablehlo.sign", REAL(x > 0 || x < 0 ? std::copysign(1, x) : x), INTEGER((x > 0) - (x < 0))},
    {"stablehlo.sine", REAL(std::sin(x))},
    {"stablehlo.sqrt", REAL(std::sqrt(x))},
    {"stablehlo.subtract", REAL(x - y), INTEGER(x - y)},
    {"stablehlo.tan", REAL(std::tan(x))},
    {"stablehlo.tanh", REAL(std::tanh(x))},
    {"stablehlo.xor", nullptr, INTEGER(x ^ y)},
    {"chlo.acos", REAL(std::acos(x))},
    {"chlo.acosh", REAL(std::acosh(x))},
    {"chlo.asin", REAL(std::asin(x))},
    {"chlo.asinh", REAL(std::asinh(x))},
    {"chlo.atan", REAL(std::atan(x))},
    {"chlo.atanh", REAL(std::atanh(x))},
    {"chlo.bessel_i1e", REAL(bessel_i1e(x))},
    {"chlo.cosh", REAL(std::cosh(x))},
    {"chlo.digamma", REAL(digamma(x))},
    {"chlo.erf", REAL(std::erf(x))},
    {"chlo.erf_inv", REAL(erf_inv(x))},
    {"chlo.erfc", REAL(std::erfc(x))},
    {"chlo.lgamma", REAL(log_gamma(x))},
    {"chlo.mulhi", nullptr, INTEGER(Unsigned(x) * Unsigned(y) >> width)},
    {"chlo.polygamma", REAL(polygamma(x, y))},
    {"chlo.sinh", REAL(std::sinh(x))},
    {"chlo.square", REAL(x * x), INTEGER(Unsigned(x) * Unsigned(x))},
    {"chlo.tan", REAL(std::tan(x))},
    {"chlo.zeta", REAL(zeta(x, y))},
};

#undef REAL
#undef INTEGER

// Calls element(call, i) for each position of the result.
template <typename Element>
Kernel each_element(mlir::Operation* op, Element element) {
  return [element, count = ir::element_count(op->getResult(0))](const Call& call) {
    for (int64_t i = 0; i < count; ++i) element(call, i);
    return absl::OkStatus();
  };
}

Kernel row_kernel(mlir::Operation* op) {
  const Row* row = std::ranges::find(kRows, op->getName().getStringRef(), &Row::name);
  if (row == std::end(kRows)) return nullptr;
  const DType dtype = ir::dtype_of(op->getOperand(0));
  const size_t last = op->getNumOperands() - 1;
  if (is_float(dtype)) {
    return each_element(op, [=](const Call& call, int64_t i) {
      store_real(call.out(), i, row->real(load_real(call.in(), i), load_real(call.in(last), i)));
    });
  }
  const int width = dtype == boolean ? 1 : ir::bits_of(dtype);
  return each_element(op, [=](const Call& call, int64_t i) {
    const Integer x = load_integer(call.in(), i), y = load_integer(call.in(last), i);
    store_bits(call.out(), i, row->integer(x, y, width));
  });
}

int64_t unless_scalar(const Array& array, int64_t i) { return array.shape().empty() ? 0 : i; }

void select_element(const Call& call, int64_t i) {
  const bool predicate = load_bits(call.in(), unless_scalar(call.in(), i));
  copy_element(call.out(), i, call.in(predicate ? 1 : 2), i);
}

void clamp_element(const Call& call, int64_t i) {
  const auto real = [&](int k) { return load_real(call.in(k), unless_scalar(call.in(k), i)); };
  const auto whole = [&](int k) { return load_integer(call.in(k), unless_scalar(call.in(k), i)); };
  if (is_float(call.out().dtype())) {
    store_real(call.out(), i, -maximum(-maximum(real(1), real(0)), -real(2)));
  } else {
    store_bits(call.out(), i, std::min(std::max(whole(1), whole(0)), whole(2)));
  }
}

const llvm::fltSemantics& format_of(mlir::Value tensor) {
  return llvm::cast<mlir::FloatType>(ir::type_of(tensor).getElementType()).getFloatSemantics();
}

// In the op's own type, since rounding a double's result again can give another float.
Kernel fma_kernel(FmaOp op) {
  if (is_tiny(ir::dtype_of(op))) {  // A double holds the exact result.
    return each_element(op, [](const Call& call, int64_t i) {
      store_real(call.out(), i,
                 load_real(call.in(0), i) * load_real(call.in(1), i) + load_real(call.in(2), i));
    });
  }
  return each_element(op, [&format = format_of(op)](const Call& call, int64_t i) {
    const auto operand = [&](int k) {
      const double real = load_real(call.in(k), i);
      llvm::APFloat x(real == 0 ? real * 0 : real);  // Arithmetic reads a denormal as zero.
      bool is_inexact = false;
      x.convert(format, llvm::APFloat::rmNearestTiesToEven, &is_inexact);
      return x;
    };
    llvm::APFloat result = operand(0);
    result.fusedMultiplyAdd(operand(1), operand(2), llvm::APFloat::rmNearestTiesToEven);
    const double real = result.convertToDouble();
    store_real(call.out(), i, real == 0 ? real * 0 : real);
  });
}

// Neighbouring floats of one sign have neighbouring bits.
void next_after_element(const Call& call, int64_t i) {
  const Array &from = call.in(0), &to = call.in(1);
  if (std::isnan(load_real(from, i)) || std::isnan(load_real(to, i))) {
    return store_real(call.out(), i, NAN);
  }
  const FloatFormat& format = describe_dtype(from.dtype()).format;
  const uint64_t sign = format.sign_bit();
  const uint64_t x = load_bits(from, i), y = load_bits(to, i);
  if (!format.is_signed()) return store_bits(call.out(), i, x + (x < y) - (x > y));
  if (x == format.sign_bit() + 1 && format.specials == FloatFormat::Specials::nan_negative_zero &&
      y < x)
    return store_bits(call.out(), i, 0);
  if (x == y || ((x | y) & ~sign) == 0) return store_bits(call.out(), i, y);
  if ((x & ~sign) == 0) return store_bits(call.out(), i, (y & sign) | 1);
  store_bits(call.out(), i, ((x ^ y) & sign) != 0 || x > y ? x - 1 : x + 1);
}

Kernel compare_kernel(CompareOp op) {
  const bool is_total = op.is_total_order();
  const auto direction = static_cast<int>(op.getComparisonDirection());
  return each_element(op, [=](const Call& call, int64_t i) {
    const Array &x = call.in(0), &y = call.in(1);
    const auto order = [&]() -> std::partial_ordering {
      if (is_total) return total_order_key(x, i) <=> total_order_key(y, i);
      if (is_float(x.dtype())) return load_real(x, i) <=> load_real(y, i);
      return load_integer(x, i) <=> load_integer(y, i);
    }();
    const bool answers[] = {order == 0, order != 0, order >= 0, order > 0, order <= 0, order < 0};
    store_bits(call.out(), i, answers[direction]);
  });
}

// Rounds the mantissa to even, and then sends what the exponent cannot hold to infinity or zero.
Kernel reduce_precision_kernel(ReducePrecisionOp op) {
  const DType dtype = is_tiny(ir::dtype_of(op)) ? f32 : ir::dtype_of(op);
  const FloatFormat& format = describe_dtype(dtype).format;
  const int dropped =
      format.mantissa_bits - std::min<int64_t>(op.getMantissaBits(), format.mantissa_bits);
  const bool narrows = op.getExponentBits() < format.exponent_bits;
  const int bias = narrows ? (1 << (op.getExponentBits() - 1)) - 1 : 0;
  return [=](const Call& call) -> absl::Status {
    WEFT_ASSIGN_OR_RETURN(const Array work, Array::allocate({dtype, call.in().shape()}));
    for (int64_t i = 0; i < work.type().element_count(); ++i) {
      convert_element(work, call.in(), i);
      if (dropped > 0 && !std::isnan(load_real(work, i))) {
        const uint64_t bits = load_bits(work, i), unit = uint64_t{1} << dropped, rest = bits % unit;
        store_bits(
            work, i,
            bits + (rest > unit / 2 || (rest == unit / 2 && (bits & unit)) ? unit : 0) - rest);
      }
      const double x = load_real(work, i);
      if (narrows && std::abs(x) >= std::ldexp(1, bias + 1)) store_real(work, i, x * INFINITY);
      if (narrows && std::abs(x) < std::ldexp(1, 1 - bias)) store_real(work, i, x * 0);
      convert_element(call.out(), work, i);
    }
    return absl::OkStatus();
  };
}

void converted_element(const Call& call, int64_t i) { convert_element(call.out(), call.in(), i); }

}  // namespace

Kernel elementwise_kernel(mlir::Operation* op) {
  if (!op->hasTrait<ir::Elementwise>()) return nullptr;
  return llvm::TypeSwitch<mlir::Operation*, Kernel>(op)
      .Case([](ConvertOp op) { return each_element(op, converted_element); })
      .Case([](SelectOp op) { return each_element(op, select_element); })
      .Case([](ClampOp op) { return each_element(op, clamp_element); })
      .Case([](chlo::NextAfterOp op) { return each_element(op, next_after_element); })
      .Case(compare_kernel)
      .Case(fma_kernel)
      .Case(reduce_precision_kernel)
      .Default(row_kernel);
}

}  // namespace weft::reference
