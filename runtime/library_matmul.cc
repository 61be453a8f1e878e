#include "weft/runtime/library_matmul.h"

#include <algorithm>

#include <oneapi/dnnl/dnnl.h>

// From the OpenMP runtime that oneDNN was built with. Both act on the calling thread alone.
extern "C" [[gnu::weak]] int omp_get_max_threads();
extern "C" [[gnu::weak]] void omp_set_num_threads(int);

namespace weft {
namespace {

// Two pools that spin starve each other, so oneDNN's never starts.
class WithoutOpenMp {
 public:
  WithoutOpenMp() {
    if (saved_ != 1) omp_set_num_threads(1);
  }
  ~WithoutOpenMp() {
    if (saved_ != 1) omp_set_num_threads(saved_);
  }

 private:
  int saved_ = omp_get_max_threads != nullptr ? omp_get_max_threads() : 1;
};

}  // namespace

void library_matmul(int64_t m, int64_t n, int64_t k, const float* a, int64_t a_stride,
                    int64_t a_transposed, const float* b, int64_t b_stride, int64_t b_transposed,
                    float* c, int64_t c_stride) {
  const WithoutOpenMp serial;
  if (dnnl_sgemm(a_transposed ? 'T' : 'N', b_transposed ? 'T' : 'N', m, n, k, 1, a, a_stride, b,
                 b_stride, 0, c, c_stride) == dnnl_success) {
    return;
  }
  // oneDNN found no memory for its packed operands. A slow result is better than none.
  for (int64_t i = 0; i < m; ++i, c += c_stride) {
    std::fill_n(c, n, 0.0f);
    for (int64_t p = 0; p < k; ++p) {
      const float left = a[a_transposed ? p * a_stride + i : i * a_stride + p];
      for (int64_t j = 0; j < n; ++j) {
        c[j] += left * b[b_transposed ? j * b_stride + p : p * b_stride + j];
      }
    }
  }
}

}  // namespace weft
