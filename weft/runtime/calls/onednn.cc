#include "weft/runtime/calls/onednn.h"

#include <dlfcn.h>

#include <algorithm>

#include "weft/runtime/base/cpu_features.h"

namespace weft {
namespace {

struct OneDnn {
  static const OneDnn& instance() {
    static const OneDnn library;
    return library;
  }

  // The same in versions 2 and 3. Zero is success.
  template <typename T>
  using Gemm = int(char a_transposed, char b_transposed, int64_t m, int64_t n, int64_t k,
                   float alpha, const T* a, int64_t a_stride, const T* b, int64_t b_stride,
                   float beta, float* c, int64_t c_stride);
  Gemm<float>* sgemm = nullptr;
  Gemm<BFloat16>* gemm_bf16 = nullptr;
  int (*gemm_i8)(char a_transposed, char b_transposed, char offset_kind, int64_t m, int64_t n,
                 int64_t k, float alpha, const int8_t* a, int64_t a_stride, int8_t a_offset,
                 const int8_t* b, int64_t b_stride, int8_t b_offset, float beta, int32_t* c,
                 int64_t c_stride, const int32_t* c_offset) = nullptr;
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
    find(gemm_bf16, "dnnl_gemm_bf16bf16f32");
    find(gemm_i8, "dnnl_gemm_s8s8s32");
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

// For when oneDNN finds no memory for its packed operands, or lacks the type. A slow result is
// better than none.
template <typename T, typename Sum>
void multiply_plainly(int64_t m, int64_t n, int64_t k, const T* a, int64_t a_stride,
                      bool a_transposed, const T* b, int64_t b_stride, bool b_transposed, Sum* c,
                      int64_t c_stride) {
  for (int64_t i = 0; i < m; ++i, c += c_stride) {
    std::fill_n(c, n, Sum(0));
    for (int64_t p = 0; p < k; ++p) {
      const auto left = static_cast<Sum>(a[a_transposed ? p * a_stride + i : i * a_stride + p]);
      for (int64_t j = 0; j < n; ++j)
        c[j] += left * static_cast<Sum>(b[b_transposed ? j * b_stride + p : p * b_stride + j]);
    }
  }
}

char letter(bool is_transposed) { return is_transposed ? 'T' : 'N'; }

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
  if (OneDnn::instance().sgemm(letter(a_transposed), letter(b_transposed), m, n, k, 1, a, a_stride,
                               b, b_stride, 0, c, c_stride) != 0)
    multiply_plainly(m, n, k, a, a_stride, a_transposed, b, b_stride, b_transposed, c, c_stride);
}

void library_matmul_bf16(int64_t m, int64_t n, int64_t k, const BFloat16* a, int64_t a_stride,
                         int64_t a_transposed, const BFloat16* b, int64_t b_stride,
                         int64_t b_transposed, float* c, int64_t c_stride) {
  const WithoutOpenMp serial;
  const auto gemm = OneDnn::instance().gemm_bf16;
  if (!gemm || gemm(letter(a_transposed), letter(b_transposed), m, n, k, 1, a, a_stride, b,
                    b_stride, 0, c, c_stride) != 0)
    multiply_plainly(m, n, k, a, a_stride, a_transposed, b, b_stride, b_transposed, c, c_stride);
}

void library_matmul_i8(int64_t m, int64_t n, int64_t k, const int8_t* a, int64_t a_stride,
                       int64_t a_transposed, const int8_t* b, int64_t b_stride,
                       int64_t b_transposed, int32_t* c, int64_t c_stride) {
  const WithoutOpenMp serial;
  const int32_t offset = 0;
  // Without VNNI, oneDNN's products saturate.
  if (!has_feature("avx512vnni") ||
      OneDnn::instance().gemm_i8(letter(a_transposed), letter(b_transposed), 'F', m, n, k, 1, a,
                                 a_stride, 0, b, b_stride, 0, 0, c, c_stride, &offset) != 0)
    multiply_plainly(m, n, k, a, a_stride, a_transposed, b, b_stride, b_transposed,
                     reinterpret_cast<uint32_t*>(c), c_stride);
}

}  // namespace weft
