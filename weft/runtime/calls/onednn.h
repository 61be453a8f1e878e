#pragma once

#include <cstdint>

#include "absl/status/status.h"

#include "weft/runtime/dtype.h"

namespace weft {

// oneDNN weighs 40 MB and few programs call it, so it is loaded when the first of them is.
absl::Status load_matmul_library();

// c[m, n] = a[m, k] b[k, n], by oneDNN, on the calling thread alone. An operand is row-major, or
// column-major if it is `transposed`, with `stride` elements from one row or column to the next.
void library_matmul(int64_t m, int64_t n, int64_t k, const float* a, int64_t a_stride,
                    int64_t a_transposed, const float* b, int64_t b_stride, int64_t b_transposed,
                    float* c, int64_t c_stride);

// The same for operands of bf16, into f32, or of i8, into i32. oneDNN uses AMX where there is one.
void library_matmul_bf16(int64_t m, int64_t n, int64_t k, const BFloat16* a, int64_t a_stride,
                         int64_t a_transposed, const BFloat16* b, int64_t b_stride,
                         int64_t b_transposed, float* c, int64_t c_stride);
void library_matmul_i8(int64_t m, int64_t n, int64_t k, const int8_t* a, int64_t a_stride,
                       int64_t a_transposed, const int8_t* b, int64_t b_stride,
                       int64_t b_transposed, int32_t* c, int64_t c_stride);

}  // namespace weft
