// Reverse rules between real and complex numbers, and of FFTs. As in JAX, the cotangent of x + iy
// is d/dx - i d/dy, so that a holomorphic function's rule is the same as for real numbers.

#include "weft/ir/expr.h"
#include "weft/passes/transforms/differentiate/reverse.h"

namespace weft {
namespace {

using namespace ir;
using namespace stablehlo;
using mlir::Value;

void real_rule(Sweep& s, RealOp op) {
  s.add(op.getOperand(), [&] { return s.b.convert(s.cotangent(op), dtype_of(op.getOperand())); });
}

void imag_rule(Sweep& s, ImagOp op) {
  if (!is_complex(dtype_of(op.getOperand()))) return;
  const Expr g(s.b, s.cotangent(op));
  s.add(op.getOperand(), [&] { return s.b.complex(g.with(0), -g); });
}

void complex_rule(Sweep& s, ComplexOp op) {
  s.add(op.getLhs(), [&] { return s.b.real(s.cotangent(op)); });
  s.add(op.getRhs(), [&] { return s.b.neg(s.b.imag(s.cotangent(op))); });
}

void abs_rule(Sweep& s, AbsOp op) {
  const Expr z(s.b, op.getOperand()), size(s.b, op.getResult());
  s.add(z.value(), [&] {
    const Expr g = size.with(s.cotangent(op)), safe = select(eq(size, 0), 1, size);
    const Expr re = g * (g.with(s.b.real(z)) / safe), im = g * (g.with(s.b.imag(z)) / safe);
    return s.b.complex(re, -im);
  });
}

// A transform's matrix is symmetric. A real one keeps half the spectrum, and on the way back each
// frequency that stands for two counts twice.
void fft_rule(Sweep& s, FftOp op) {
  Builder& b = s.b;
  const Value x = op.getOperand(), g = s.cotangent(op);
  const DimsRef lengths = op.getFftLength();
  const int64_t last = rank_of(x) - 1;
  s.add(x, [&]() -> Value {
    if (op.getFftType() == FftType::RFFT) {
      Dims low(last + 1, 0), high = low;
      high.back() = lengths.back() - shape_of(g).back();
      return b.real(b.fft(b.pad(g, b.scalar(dtype_of(g), 0), low, high), FftType::FFT, lengths));
    }
    if (op.getFftType() != FftType::IRFFT) return b.fft(g, op.getFftType(), lengths);
    const Expr spectrum(b, b.conj(b.fft(g, FftType::RFFT, lengths))),
        frequency(b, b.iota(i64, shape_of(x), last));
    const Expr is_single = eq(frequency, 0) | eq(2 * frequency, lengths.back());
    const Number once = Number{1} / product(lengths);
    return spectrum * select(is_single, once, spectrum.with(2 * once));
  });
}

}  // namespace

void add_complex_rules(Rules& rules) {
  rules.add(real_rule, imag_rule, complex_rule, abs_rule, fft_rule);
}

}  // namespace weft
