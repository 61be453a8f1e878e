#include "weft/runtime/calls/onednn.h"

#include <dlfcn.h>

#include <algorithm>

namespace weft {
namespace {

struct OneDnn {
  static const OneDnn& instance() {
    static const OneDnn library;
    return library;
  }

  // The same in versions 2 and 3. Zero is success.
  int (*sgemm)(char a_transposed, char b_transposed, int64_t m, int64_t n, int64_t k, float alpha,
               const float* a, int64_t a_stride, const float* b, int64_t b_stride, float beta,
               float* c, int64_t c_stride) = nullptr;
  // From the OpenMP runtime that it was built with, if any. Both act on the calling thread alone.
  int (*get_max_threads)() = nullptr;
  void (*set_num_threads)(int) = nullptr;

 private:
  OneDnn() {
    void* handle = dlopen("libdnnl.so.3", RTLD_NOW);
    if (handle == nullptr) handle = dlopen("libdnnl.so.2", RTLD_NOW);
    if (handle == nullptr) return;
    const auto find = [&]<typename F>(F*& function, const char* name) {
      function = reinterpret_cast<F*>(dlsym(handle, name));
    };
    find(sgemm, "dnnl_sgemm");
    find(get_max_threads, "omp_get_max_threads");
    find(set_num_threads, "omp_set_num_threads");
  }
};

// Two pools that spin starve each other, so oneDNN's never starts.
class WithoutOpenMp {
 public:
  WithoutOpenMp() {
    if (saved_ != 1) library_.set_num_threads(1);
  }
  ~WithoutOpenMp() {
    if (saved_ != 1) library_.set_num_threads(saved_);
  }

 private:
  const OneDnn& library_ = OneDnn::instance();
  int saved_ = library_.get_max_threads != nullptr ? library_.get_max_threads() : 1;
};

}  // namespace

absl::Status load_matmul_library() {
  if (OneDnn::instance().sgemm != nullptr) return absl::OkStatus();
  return absl::NotFoundError(
      "--onednn and --opt=autotune need oneDNN, and neither libdnnl.so.3 nor libdnnl.so.2 loads");
}

void library_matmul(int64_t m, int64_t n, int64_t k, const float* a, int64_t a_stride,
                    int64_t a_transposed, const float* b, int64_t b_stride, int64_t b_transposed,
                    float* c, int64_t c_stride) {
  const WithoutOpenMp serial;
  if (OneDnn::instance().sgemm(a_transposed ? 'T' : 'N', b_transposed ? 'T' : 'N', m, n, k, 1, a,
                               a_stride, b, b_stride, 0, c, c_stride) == 0) {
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
