// Elementwise ops on complex numbers, by the C library's functions.

#include <complex>

#include "weft/backends/reference/elements.h"
#include "weft/backends/reference/steps.h"
#include "weft/ir/ops.h"
#include "weft/ir/types.h"

namespace weft::reference {
namespace {

using namespace stablehlo;
// Wider than any element, so that nothing overflows or cancels on the way.
using Complex = std::complex<long double>;
constexpr Complex kOne = 1, kI{0, 1};

std::partial_ordering order(Complex z, Complex w) {
  return z.real() == w.real() ? z.imag() <=> w.imag() : z.real() <=> w.real();
}

Complex maximum(Complex z, Complex w) { return order(z, w) >= 0 || std::isnan(z.real()) ? z : w; }
Complex minimum(Complex z, Complex w) { return order(z, w) <= 0 || std::isnan(z.real()) ? z : w; }

Complex expm1(Complex z) {
  const long double half = std::sin(z.imag() / 2);
  if (!(std::abs(z.real()) < 1)) return std::exp(z) - 1.0L;
  return {std::expm1(z.real()) * std::cos(z.imag()) - 2 * half * half, std::exp(z).imag()};
}

Complex log1p(Complex z) {
  const Complex whole = std::log(z + 1.0L);
  return std::abs(z) < 0.5 ? Complex(std::log1p(2 * z.real() + std::norm(z)) / 2, whole.imag())
                           : whole;
}

Complex power(Complex z, Complex w) {
  if (w == 0.0L || z == kOne) return 1;
  return z == 0.0L && w.real() > 0 ? 0 : std::exp(w * std::log(z));
}

// A unary op ignores w.
struct Row {
  llvm::StringLiteral name;
  Complex (*compute)(Complex z, Complex w);
};

#define ROW(name, value) \
  {name, [](Complex z, [[maybe_unused]] Complex w) -> Complex { return value; }}

constexpr Row kRows[] = {
    ROW("abs", std::abs(z)),
    ROW("acos", std::acos(z)),
    ROW("acosh", std::acosh(z)),
    ROW("add", z + w),
    ROW("asin", std::asin(z)),
    ROW("asinh", std::asinh(z)),
    ROW("atan", std::atan(z)),
    ROW("atan2", -kI* std::log((w + kI * z) / std::sqrt(z * z + w * w))),
    ROW("atanh", std::atanh(z)),
    ROW("cbrt", std::exp(std::log(z) / 3.0L)),
    ROW("complex", Complex(z.real(), w.real())),
    ROW("cosh", std::cosh(z)),
    ROW("cosine", std::cos(z)),
    ROW("divide", z / w),
    ROW("exp2", std::exp(z* std::log(2.0L))),
    ROW("exponential", std::exp(z)),
    ROW("exponential_minus_one", expm1(z)),
    ROW("imag", z.imag()),
    ROW("log", std::log(z)),
    ROW("log2", std::log(z) / std::log(2.0L)),
    ROW("log_plus_one", log1p(z)),
    ROW("logistic", kOne / (std::exp(-z) + 1.0L)),
    ROW("maximum", maximum(z, w)),
    ROW("minimum", minimum(z, w)),
    // As in XLA, an infinite factor may give NaN.
    ROW("multiply", Complex(z.real() * w.real() - z.imag() * w.imag(),
                            z.real() * w.imag() + z.imag() * w.real())),
    ROW("negate", -z),
    ROW("power", power(z, w)),
    ROW("real", z.real()),
    ROW("rsqrt", kOne / std::sqrt(z)),
    ROW("sign", z == 0.0L ? z : z / std::abs(z)),
    ROW("sine", std::sin(z)),
    ROW("sinh", std::sinh(z)),
    ROW("sqrt", std::sqrt(z)),
    ROW("square", Complex((z.real() - z.imag()) * (z.real() + z.imag()), 2 * z.real() * z.imag())),
    ROW("subtract", z - w),
    ROW("tan", std::tan(z)),
    ROW("tanh", std::tanh(z)),
};

#undef ROW

// `compute` gets a function that gives each operand's element.
template <typename Compute>
Kernel each_element(Compute compute) {
  return [compute](const Call& call) {
    for (int64_t i = 0; i < call.out().type().element_count(); ++i) {
      const auto operand = [&](size_t k) -> Complex {
        return load_complex(call.in(k), call.in(k).shape().empty() ? 0 : i);
      };
      // The x87 unit keeps denormals, which a product in the vector unit then flushes.
      volatile double one = 1;
      const std::complex<double> result(compute(operand));
      store_complex(call.out(), i, {result.real() * one, result.imag() * one});
    }
    return absl::OkStatus();
  };
}

}  // namespace

Kernel complex_kernel(mlir::Operation* op) {
  if (!op->hasTrait<ir::Elementwise>() ||
      !(isa<ComplexOp>(op) || is_complex(ir::dtype_of(op->getOperand(0)))))
    return nullptr;
  if (isa<ClampOp>(op))
    return each_element([](auto x) { return minimum(maximum(x(1), x(0)), x(2)); });
  if (auto compare = dyn_cast<CompareOp>(op)) {
    return each_element([direction = static_cast<int>(compare.getComparisonDirection())](auto x) {
      const std::partial_ordering found = order(x(0), x(1));
      const bool answers[] = {found == 0, found != 0, found >= 0, found > 0, found <= 0, found < 0};
      return Complex(answers[direction]);
    });
  }
  const Row* row = std::ranges::find(kRows, op->getName().stripDialect(), &Row::name);
  if (row == std::end(kRows)) return nullptr;
  return each_element(
      [row, last = op->getNumOperands() - 1](auto x) { return row->compute(x(0), x(last)); });
}

}  // namespace weft::reference
