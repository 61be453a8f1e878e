#include <algorithm>
#include <cmath>

#include "weft/core/internal/primitives.h"

namespace weft {

using namespace detail;
using primitive::Comparison;

namespace {

// The dtypes on which an op is defined. kInexact and kFloat convert integers; the rest refuse what
// they lack.
enum Domain { kAny, kNumeric, kOrdered, kReal, kInexact, kFloat, kBits, kInteger };

bool all_weak(const Tensors& tensors) { return std::ranges::all_of(tensors, &Tensor::is_weak); }

// Weak scalars among themselves keep all the precision of a C++ number.
DType dtype_for(const Tensors& operands, Domain domain) {
  DType dtype = common_dtype(operands);
  if (all_weak(operands)) dtype = is_complex(dtype) ? c128 : is_float(dtype) ? f64 : i64;
  if (domain == kInexact || domain == kFloat) dtype = float_dtype(dtype);
  if ((dtype == boolean && (domain == kNumeric || domain == kReal || domain == kInteger)) ||
      (is_complex(dtype) && (domain == kOrdered || domain == kReal || domain == kFloat)) ||
      (is_inexact(dtype) && (domain == kBits || domain == kInteger))) {
    fail("is not defined for ", describe(dtype));
  }
  return dtype;
}

// Gives `body` operands of one dtype and shape.
Tensor broadcasting_op(const char* name, Domain domain, std::initializer_list<Operand> operands,
                       absl::FunctionRef<Tensor(const Tensors&)> body,
                       const Attributes& attributes = {}) {
  return run_program(
      name, operands.begin()->where(), tensors_of(operands), attributes, [&](const Tensors& given) {
        const DType dtype = dtype_for(given, domain);
        const Shape shape = broadcast_shapes(given);
        Tensors alike;
        for (const Tensor& x : given) alike.push_back(broadcast(cast(x, dtype), shape));
        const Tensor result = body(alike);
        return Tensors{with_weakness(
            result, all_weak(given) && real_dtype(result.dtype()) == real_dtype(dtype))};
      })[0];
}

// One IR op; another on bools, if `bool_op` is given.
Tensor emit(const char* name, Domain domain, const char* op,
            std::initializer_list<Operand> operands, const char* bool_op = nullptr) {
  return broadcasting_op(name, domain, operands, [&](const Tensors& x) {
    return primitive::elementwise(bool_op && x[0].dtype() == boolean ? bool_op : op, x);
  });
}

Tensor rounding(const char* name, const char* op, const Operand& x) {
  return broadcasting_op(name, kOrdered, {x}, [&](const Tensors& v) {
    return is_float(v[0].dtype()) ? primitive::elementwise(op, v) : v[0];
  });
}

Tensor compare(const char* name, Comparison comparison, const Operand& x, const Operand& y) {
  return broadcasting_op(name, kAny, {x, y}, [&](const Tensors& v) {
    return primitive::compare(comparison, v[0], v[1]);
  });
}

Tensor integer_pow(const Tensor& x, int64_t exponent) {
  if (exponent < 0 && !is_inexact(x.dtype())) fail("an integer cannot have a negative exponent");
  Tensor result, power = x;
  for (uint64_t bits = exponent < 0 ? -static_cast<uint64_t>(exponent) : exponent; bits;
       bits >>= 1) {
    if (bits & 1) result = result.has_value() ? result * power : power;
    if (bits > 1) power = power * power;
  }
  if (!result.has_value()) return ones_like(x);
  return exponent < 0 ? 1 / result : result;
}

// Whether truncating division rounded up, given its remainder.
Tensor rounded_up(const Tensor& remainder, const Tensor& divisor) {
  return (remainder != 0) & ((remainder < 0) != (divisor < 0));
}

}  // namespace

Tensor astype(const Operand& x, DType dtype) {
  if (const Tensor& given = x.tensor();
      given.has_value() && !is_tracing() && !given.is_traced() && given.dtype() == dtype) {
    return with_weakness(given, false);
  }
  return run_op("astype", {x}, dtype, [&](const Tensor& v) { return cast(v, dtype); });
}

Tensor bitcast(const Operand& x, DType dtype) {
  return run_array_op("bitcast", x, dtype, [&](const Tensor& v) {
    if (describe_dtype(v.dtype()).bits != describe_dtype(dtype).bits || v.dtype() == boolean ||
        dtype == boolean || is_complex(v.dtype()) != is_complex(dtype)) {
      fail("cannot view ", type_string(v), " as ", describe(dtype));
    }
    return primitive::elementwise("stablehlo.bitcast_convert", {v}, dtype);
  });
}

Tensor stop_gradient(const Operand& x) {
  if (!is_tracing() && !x.tensor().is_traced()) return tensor_of(x);
  return emit("stop_gradient", kAny, "weft.stop_gradient", {x});
}

Tensor abs(const Operand& x) {
  return broadcasting_op("abs", kAny, {x}, [](const Tensors& v) {
    const bool has_sign = is_inexact(v[0].dtype()) || is_signed_integer(v[0].dtype());
    return has_sign ? primitive::elementwise("stablehlo.abs", v, real_dtype(v[0].dtype())) : v[0];
  });
}

Tensor real(const Operand& x) {
  return broadcasting_op("real", kAny, {x}, [](const Tensors& v) {
    return is_complex(v[0].dtype())
               ? primitive::elementwise("stablehlo.real", v, real_dtype(v[0].dtype()))
               : v[0];
  });
}

Tensor imag(const Operand& x) {
  return broadcasting_op("imag", kAny, {x}, [](const Tensors& v) {
    return is_complex(v[0].dtype())
               ? primitive::elementwise("stablehlo.imag", v, real_dtype(v[0].dtype()))
               : zeros_like(v[0]);
  });
}

Tensor conj(const Operand& x) {
  return broadcasting_op("conj", kAny, {x}, [](const Tensors& v) {
    return is_complex(v[0].dtype()) ? make_complex(real(v[0]), -imag(v[0])) : v[0];
  });
}

Tensor angle(const Operand& x) {
  return broadcasting_op("angle", kInexact, {x},
                         [](const Tensors& v) { return atan2(imag(v[0]), real(v[0])); });
}

Tensor make_complex(const Operand& real, const Operand& imag) {
  return broadcasting_op("make_complex", kFloat, {real, imag}, [](const Tensors& v) {
    const DType dtype = complex_dtype(v[0].dtype());
    return primitive::elementwise(
        "stablehlo.complex", {cast(v[0], real_dtype(dtype)), cast(v[1], real_dtype(dtype))}, dtype);
  });
}

Tensor sign(const Operand& x) {
  return broadcasting_op("sign", kNumeric, {x}, [](const Tensors& v) {
    return is_unsigned_integer(v[0].dtype()) ? minimum(v[0], 1)
                                             : primitive::elementwise("stablehlo.sign", v);
  });
}

Tensor square(const Operand& x) {
  return broadcasting_op("square", kNumeric, {x}, [](const Tensors& v) { return v[0] * v[0]; });
}

Tensor sqrt(const Operand& x) { return emit("sqrt", kInexact, "stablehlo.sqrt", {x}); }
Tensor rsqrt(const Operand& x) { return emit("rsqrt", kInexact, "stablehlo.rsqrt", {x}); }
Tensor cbrt(const Operand& x) { return emit("cbrt", kInexact, "stablehlo.cbrt", {x}); }
Tensor exp(const Operand& x) { return emit("exp", kInexact, "stablehlo.exponential", {x}); }
Tensor exp2(const Operand& x) { return emit("exp2", kFloat, "stablehlo.exp2", {x}); }
Tensor expm1(const Operand& x) {
  return emit("expm1", kInexact, "stablehlo.exponential_minus_one", {x});
}
Tensor log(const Operand& x) { return emit("log", kInexact, "stablehlo.log", {x}); }
Tensor log2(const Operand& x) { return emit("log2", kFloat, "stablehlo.log2", {x}); }
Tensor log1p(const Operand& x) { return emit("log1p", kInexact, "stablehlo.log_plus_one", {x}); }
Tensor sin(const Operand& x) { return emit("sin", kInexact, "stablehlo.sine", {x}); }
Tensor cos(const Operand& x) { return emit("cos", kInexact, "stablehlo.cosine", {x}); }
Tensor tan(const Operand& x) { return emit("tan", kInexact, "stablehlo.tan", {x}); }
Tensor tanh(const Operand& x) { return emit("tanh", kInexact, "stablehlo.tanh", {x}); }
Tensor asin(const Operand& x) { return emit("asin", kInexact, "chlo.asin", {x}); }
Tensor acos(const Operand& x) { return emit("acos", kInexact, "chlo.acos", {x}); }
Tensor atan(const Operand& x) { return emit("atan", kInexact, "chlo.atan", {x}); }
Tensor sinh(const Operand& x) { return emit("sinh", kInexact, "chlo.sinh", {x}); }
Tensor cosh(const Operand& x) { return emit("cosh", kInexact, "chlo.cosh", {x}); }
Tensor asinh(const Operand& x) { return emit("asinh", kInexact, "chlo.asinh", {x}); }
Tensor acosh(const Operand& x) { return emit("acosh", kInexact, "chlo.acosh", {x}); }
Tensor atanh(const Operand& x) { return emit("atanh", kInexact, "chlo.atanh", {x}); }
Tensor sigmoid(const Operand& x) { return emit("sigmoid", kInexact, "stablehlo.logistic", {x}); }
Tensor erf(const Operand& x) { return emit("erf", kFloat, "chlo.erf", {x}); }
Tensor erfc(const Operand& x) { return emit("erfc", kFloat, "chlo.erfc", {x}); }
Tensor erfinv(const Operand& x) { return emit("erfinv", kFloat, "chlo.erf_inv", {x}); }
Tensor floor(const Operand& x) { return rounding("floor", "stablehlo.floor", x); }
Tensor ceil(const Operand& x) { return rounding("ceil", "stablehlo.ceil", x); }
Tensor round(const Operand& x) { return rounding("round", "stablehlo.round_nearest_even", x); }

Tensor isnan(const Operand& x) { return compare("isnan", Comparison::kNotEqual, x, x); }

Tensor isinf(const Operand& x) {
  return broadcasting_op("isinf", kInexact, {x}, [](const Tensors& v) {
    const Tensor in_real = abs(real(v[0])) == INFINITY;
    return is_complex(v[0].dtype()) ? in_real | isinf(imag(v[0])) : in_real;
  });
}

Tensor isfinite(const Operand& x) {
  return broadcasting_op("isfinite", kInexact, {x}, [](const Tensors& v) {
    if (is_complex(v[0].dtype())) return isfinite(real(v[0])) & isfinite(imag(v[0]));
    return primitive::elementwise("stablehlo.is_finite", v, boolean);
  });
}

Tensor maximum(const Operand& x, const Operand& y) {
  return emit("maximum", kAny, "stablehlo.maximum", {x, y});
}
Tensor minimum(const Operand& x, const Operand& y) {
  return emit("minimum", kAny, "stablehlo.minimum", {x, y});
}
Tensor atan2(const Operand& y, const Operand& x) {
  return emit("atan2", kInexact, "stablehlo.atan2", {y, x});
}

Tensor pow(const Operand& x, const Operand& y) {
  if (!y.number() || y.number()->dtype != i64)
    return emit("pow", kNumeric, "stablehlo.power", {x, y});
  const int64_t exponent = y.number()->integer;
  return broadcasting_op(
      "pow", kNumeric, {x}, [&](const Tensors& v) { return integer_pow(v[0], exponent); },
      exponent);
}

Tensor logaddexp(const Operand& x, const Operand& y) {
  return broadcasting_op("logaddexp", kFloat, {x, y}, [](const Tensors& v) {
    // The difference of two equal infinities is NaN, and their sum is the answer.
    const Tensor difference = v[0] - v[1];
    const Tensor first_is_larger = difference >= 0;
    const Tensor larger = where(first_is_larger, v[0], v[1]);
    const Tensor gap = where(first_is_larger, -difference, difference);
    return where(isnan(difference), v[0] + v[1], larger + log1p(exp(gap)));
  });
}

Tensor floor_divide(const Operand& x, const Operand& y) {
  return broadcasting_op("floor_divide", kReal, {x, y}, [](const Tensors& v) {
    const Tensor remainder = primitive::elementwise("stablehlo.remainder", v);
    const Tensor quotient = is_float(v[0].dtype()) ? round((v[0] - remainder) / v[1])
                                                   : primitive::elementwise("stablehlo.divide", v);
    return where(rounded_up(remainder, v[1]), quotient - 1, quotient);
  });
}

Tensor operator%(const Operand& x, const Operand& y) {
  return broadcasting_op("operator%", kReal, {x, y}, [](const Tensors& v) {
    const Tensor remainder = primitive::elementwise("stablehlo.remainder", v);
    if (is_unsigned_integer(remainder.dtype())) return remainder;
    return where(rounded_up(remainder, v[1]), remainder + v[1], remainder);
  });
}

Tensor clip(const Operand& x, const Operand& low, const Operand& high) {
  return broadcasting_op("clip", kAny, {x, low, high},
                         [](const Tensors& v) { return minimum(maximum(v[0], v[1]), v[2]); });
}

Tensor isclose(const Operand& x, const Operand& y, double rtol, double atol) {
  const auto body = [&](const Tensors& v) {
    // The default tolerances are below what a narrow float holds.
    const Tensor a = size_of(v[0].dtype()) < 4 ? cast(v[0], f32) : v[0], b = cast(v[1], a.dtype());
    return (a == b) | (isfinite(b) & (abs(a - b) <= atol + rtol * abs(b)));
  };
  return broadcasting_op("isclose", kInexact, {x, y}, body, {rtol, atol});
}

Tensor allclose(const Operand& x, const Operand& y, double rtol, double atol) {
  const CallSite site("allclose", x.where());
  return all(isclose(x, y, rtol, atol));
}

Tensor where(const Operand& condition, const Operand& if_true, const Operand& if_false) {
  return run_op("where", {condition, if_true, if_false}, {},
                [](const Tensor& mask, const Tensor& x, const Tensor& y) {
                  const Shape shape = broadcast_shapes({mask, x, y});
                  const bool weak = shape.empty() && all_weak({x, y});
                  const DType dtype = weak ? dtype_for({x, y}, kAny) : common_dtype({x, y});
                  const Tensors operands = {broadcast(cast(mask, boolean), shape),
                                            broadcast(cast(x, dtype), shape),
                                            broadcast(cast(y, dtype), shape)};
                  return with_weakness(primitive::elementwise("stablehlo.select", operands), weak);
                });
}

Tensor operator-(const Operand& x) { return emit("negation", kNumeric, "stablehlo.negate", {x}); }
Tensor operator~(const Operand& x) { return emit("operator~", kBits, "stablehlo.not", {x}); }
Tensor operator+(const Operand& x, const Operand& y) {
  return emit("operator+", kAny, "stablehlo.add", {x, y}, "stablehlo.or");
}
Tensor operator-(const Operand& x, const Operand& y) {
  return emit("operator-", kNumeric, "stablehlo.subtract", {x, y});
}
Tensor operator*(const Operand& x, const Operand& y) {
  return emit("operator*", kAny, "stablehlo.multiply", {x, y}, "stablehlo.and");
}
Tensor operator/(const Operand& x, const Operand& y) {
  return emit("operator/", kInexact, "stablehlo.divide", {x, y});
}
Tensor operator&(const Operand& x, const Operand& y) {
  return emit("operator&", kBits, "stablehlo.and", {x, y});
}
Tensor operator|(const Operand& x, const Operand& y) {
  return emit("operator|", kBits, "stablehlo.or", {x, y});
}
Tensor operator^(const Operand& x, const Operand& y) {
  return emit("operator^", kBits, "stablehlo.xor", {x, y});
}
Tensor operator<<(const Operand& x, const Operand& y) {
  return emit("operator<<", kInteger, "stablehlo.shift_left", {x, y});
}

Tensor operator>>(const Operand& x, const Operand& y) {
  return broadcasting_op("operator>>", kInteger, {x, y}, [](const Tensors& v) {
    return primitive::elementwise(is_signed_integer(v[0].dtype())
                                      ? "stablehlo.shift_right_arithmetic"
                                      : "stablehlo.shift_right_logical",
                                  v);
  });
}

Tensor operator==(const Operand& x, const Operand& y) {
  return compare("operator==", Comparison::kEqual, x, y);
}
Tensor operator!=(const Operand& x, const Operand& y) {
  return compare("operator!=", Comparison::kNotEqual, x, y);
}
Tensor operator<(const Operand& x, const Operand& y) {
  return compare("operator<", Comparison::kLess, x, y);
}
Tensor operator<=(const Operand& x, const Operand& y) {
  return compare("operator<=", Comparison::kLessEqual, x, y);
}
Tensor operator>(const Operand& x, const Operand& y) {
  return compare("operator>", Comparison::kGreater, x, y);
}
Tensor operator>=(const Operand& x, const Operand& y) {
  return compare("operator>=", Comparison::kGreaterEqual, x, y);
}

Tensor operator!(const Tensor& x) {
  return run_op("operator!", {{x, {}}}, {}, [](const Tensor& v) { return ~cast(v, boolean); });
}

Tensor operator&&(const Tensor& x, const Operand& y) {
  return run_op("operator&&", {y, x}, {}, [](const Tensor& b, const Tensor& a) {
    return cast(a, boolean) & cast(b, boolean);
  });
}

Tensor operator||(const Tensor& x, const Operand& y) {
  return run_op("operator||", {y, x}, {}, [](const Tensor& b, const Tensor& a) {
    return cast(a, boolean) | cast(b, boolean);
  });
}

}  // namespace weft
