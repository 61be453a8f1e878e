#include "weft/backends/cpu/matmul_arithmetic.h"

#include "weft/passes/analysis/layouts.h"
#include "weft/passes/analysis/matmul_operands.h"

namespace weft {

using mlir::Value;

MatmulArithmetic::MatmulArithmetic(stablehlo::DotGeneralOp op, const Processor& processor)
    : sum_(ir::dtype_of(op)), factor_(sum_), lanes_(processor.lanes(sum_)) {
  const MatmulLayout layout(op);
  if (layout.reads_patches || (layout.n < lanes_ && !layout.takes_inner_products)) return;
  const int64_t bits = 8 * processor.vector_bytes;
  if (sum_ == f32 && bits == 512 && processor.has("avx512bf16") && holds_bf16(op.getLhs()) &&
      holds_bf16(op.getRhs())) {
    factor_ = bf16;
  }
  const std::optional<Interval> left = narrow_range(op.getLhs()), right = narrow_range(op.getRhs());
  if (!left || !right) return;
  if (left->is_within(INT16_MIN, INT16_MAX) && right->is_within(INT16_MIN, INT16_MAX) &&
      (bits != 256 || processor.has("avx2"))) {
    factor_ = i16;
  }
  const auto are_bytes = [](Interval without_sign, Interval with_sign) {
    return without_sign.is_within(0, UINT8_MAX) && with_sign.is_within(INT8_MIN, INT8_MAX);
  };
  is_left_unsigned_ = are_bytes(*left, *right);
  if (processor.has(bits == 512 ? "avx512vnni" : "avxvnni") &&
      (is_left_unsigned_ || are_bytes(*right, *left))) {
    factor_ = i8;
  }
}

mlir::Type MatmulArithmetic::sum_type(CodeBuilder& b) const {
  return is_float(sum_) ? b.float_type(ir::bits_of(sum_)) : b.integer_type(ir::bits_of(sum_));
}

mlir::Type MatmulArithmetic::word_type(CodeBuilder& b) const {
  return per_word() == 1 ? sum_type(b) : b.integer_type(32);
}

// LLVM cancels this against the conversion that made the element.
Value MatmulArithmetic::to_factor(CodeBuilder& b, Value element) const {
  if (per_word() == 1) return element;
  if (factor_ == bf16)
    element = b.shift_right(b.bitcast(element, b.integer_type(32)), 16, Sign::is_unsigned);
  return b.convert(element, b.integer_type(ir::bits_of(factor_)));
}

Value MatmulArithmetic::multiply_add(CodeBuilder& b, Value left, Value right, Value total) const {
  if (per_word() == 1) return b.fma(left, right, total);
  Values sums;
  for (int64_t first = 0; first < width_of(total); first += lanes_) {
    const auto part = [&](Value x) {
      return width_of(x) == 1 ? b.splat(x, lanes_)
                              : b.shuffle(x, x, ir::dim_range(first, first + lanes_));
    };
    sums.push_back(multiply_add_vector(b, part(left), part(right), part(total)));
  }
  return b.concatenate(sums);
}

Value MatmulArithmetic::multiply_add_vector(CodeBuilder& b, Value left, Value right,
                                            Value total) const {
  const mlir::Type type = factor_ == bf16 ? b.bf16_type() : b.integer_type(ir::bits_of(factor_));
  left = b.reinterpret(left, type);
  right = b.reinterpret(right, type);
  if (factor_ == bf16)
    return b.intrinsic("llvm.x86.avx512bf16.dpbf16ps.512", {total, right, left}, total.getType());
  if (factor_ == i8) {
    if (!is_left_unsigned_) std::swap(left, right);
    return b.intrinsic("llvm.x86.avx512.vpdpbusd." + std::to_string(32 * lanes_),
                       {total, left, right}, total.getType());
  }
  const char* name = lanes_ == 16  ? "llvm.x86.avx512.pmaddw.d.512"
                     : lanes_ == 8 ? "llvm.x86.avx2.pmadd.wd"
                                   : "llvm.x86.sse2.pmadd.wd";
  return b.add(total, b.intrinsic(name, {left, right}, total.getType()));
}

}  // namespace weft
