// What the inlined math functions are made of.

#pragma once

#include <limits>

#include "weft/backends/emit/code_builder.h"

namespace weft::vector_math {

using mlir::Value;
using Numbers = std::vector<double>;

inline constexpr double kInfinity = std::numeric_limits<double>::infinity();
inline constexpr double kNaN = std::numeric_limits<double>::quiet_NaN();

struct Format {
  int bits, mantissa_bits;
  Numbers ln2, half_pi;  // As sums of floats, so that subtracting a multiple loses nothing.
  double exp_limit;      // Past it, exp is zero or infinite.
  Numbers exp_tail;      // (exp(r) - 1 - r) / r^2, for |r| < ln(2) / 2.

  int64_t bias() const { return (int64_t{1} << (bits - mantissa_bits - 2)) - 1; }
  // Adding this rounds a small float to an integer, and leaves that integer in the low bits.
  double rounding_shift() const { return std::ldexp(1.5, mantissa_bits); }
};

const Format& format_of(Value x);
inline bool is_f64(Value x) { return scalar_type_of(x).isF64(); }
Value bits_of(CodeBuilder& b, Value x);
Value from_bits(CodeBuilder& b, Value x);
// Of an integer.
Value power_of_two(CodeBuilder& b, Value n);

Numbers series(int count, llvm::function_ref<double(int i)> term);
double factorial(int n);
// Coefficients from the constant term up.
Value polynomial(CodeBuilder& b, Value x, llvm::ArrayRef<double> coefficients);
// The same by Estrin's scheme. In a scalar loop, the latency of this chain is the time of a step.
Value shallow_polynomial(CodeBuilder& b, Value x, llvm::ArrayRef<double> coefficients);

// NaN passes through.
Value clamp(CodeBuilder& b, Value x, double low, double high);
Value subtract_multiple(CodeBuilder& b, Value x, Value times, llvm::ArrayRef<double> parts);
// Takes libm's result in the special lanes. Each lane's result depends on its own arguments alone.
Value unless_special(CodeBuilder& b, Value result, Value is_special, llvm::StringRef libm_name,
                     mlir::ValueRange arguments);

// x = 2^n (1 + f), with 1 + f between the square roots of a half and of two. Both are floats.
struct Logarithm {
  Value n, f;
};
Logarithm split_logarithm(CodeBuilder& b, Value x);
// `result`, unless x is not a positive and finite number.
Value finish_logarithm(CodeBuilder& b, Value x, Value result);

// Floats, for formulas that are written as arithmetic.
class Real {
 public:
  Real(CodeBuilder& b, Value value) : b_(&b), value_(value) {}

  operator Value() const { return value_; }
  operator Arg() const { return value_; }
  Real with(Arg x) const { return {*b_, x.value ? x.value : b_->like(value_, x)}; }
  Real polynomial(llvm::ArrayRef<double> coefficients) const {
    return with(shallow_polynomial(*b_, value_, coefficients));
  }

  Real operator-() const { return with(b_->unary(Unary::negate, value_)); }
  Real operator+(Arg y) const { return with(b_->add(value_, y)); }
  Real operator-(Arg y) const { return with(b_->sub(value_, y)); }
  Real operator*(Arg y) const { return with(b_->mul(value_, y)); }
  Real operator/(Arg y) const { return with(b_->div(value_, y)); }
  Value operator<(Arg y) const { return b_->compare(value_, Relation::lt, y); }
  Value operator>(Arg y) const { return b_->compare(value_, Relation::gt, y); }
  Value equals(Arg y) const { return b_->compare(value_, Relation::eq, y); }

  friend Real abs(Real x) { return x.with(x.b_->unary(Unary::abs, x)); }
  friend Real fma(Real x, Arg y, Arg z) { return x.with(x.b_->fma(x, y, z)); }
  friend Real select(Value p, Real x, Arg y) { return x.with(x.b_->select(p, x, y)); }

 private:
  CodeBuilder* b_;
  Value value_;
};

// A number as the sum of two floats, which has nearly twice the precision of one.
struct Pair {
  // x + y, where x is zero or has the larger exponent.
  static Pair quick_sum(Real x, Real y);
  static Pair sum(Real x, Real y);
  static Pair product(Real x, Real y);

  Pair plus_little(Arg x) const { return {high, low + x}; }
  Pair operator*(Pair y) const;
  // Both must have a low part that is within the last bits of the high one.
  Pair operator/(Pair y) const;
  Real rounded() const { return high + low; }

  Real high, low;
};

}  // namespace weft::vector_math
