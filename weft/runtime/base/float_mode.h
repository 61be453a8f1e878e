#pragma once

#include <xmmintrin.h>

namespace weft {

// While it lives, this thread rounds to nearest, traps nothing and treats denormals as zero, as XLA
// does: one denormal operand costs a hundred cycles, and optimizer moments are full of them. Every
// runtime computes under it. The caller's state comes back afterwards.
class ScopedFloatMode {
 public:
  ScopedFloatMode() { _mm_setcsr(_MM_MASK_MASK | _MM_FLUSH_ZERO_ON | kDenormalsAreZero); }
  ~ScopedFloatMode() { _mm_setcsr(saved_); }
  ScopedFloatMode(const ScopedFloatMode&) = delete;
  ScopedFloatMode& operator=(const ScopedFloatMode&) = delete;

 private:
  static constexpr unsigned kDenormalsAreZero = 0x40;
  unsigned saved_ = _mm_getcsr();
};

}  // namespace weft
