#include "weft/runtime/calls/lapack/blocked.h"

#include <algorithm>
#include <vector>

#include "weft/runtime/base/memory.h"
#include "weft/runtime/calls/lapack/small_qr.h"

namespace weft::lapack {
namespace {

// Up to this size, one call of LAPACK takes less time than sharing would save.
constexpr int kMaxUnblocked = 128;
// Up to this many rows and columns, plain loops are faster than LAPACK's QR.
constexpr int kMaxSmallQr = 32;
// One thread factors a panel, so it is narrow. Its width is the depth of every matmul.
constexpr int kPanel = 64, kReflectors = 32;
// Each block of an update packs the panel again.
constexpr int kBlock = 96;

// Cuts [begin, end) into an even number of blocks. `ahead`, if there is one, is a task beside them.
void for_each_block(ThreadPool* pool, int begin, int end, int most,
                    absl::FunctionRef<void(int first, int count)> body,
                    std::optional<absl::FunctionRef<void()>> ahead = {}) {
  const int64_t size = end - begin,
                blocks = size <= most / 2 ? size > 0 : round_up(size, 2 * most) / most;
  const auto edge = [&](int64_t block) {
    return std::min(round_up(size * block / blocks, 16), size);
  };
  share(pool, blocks + ahead.has_value(), [&](int64_t first, int64_t last) {
    for (int64_t task = first; task < last; ++task) {
      const int64_t block = task - ahead.has_value();
      if (block < 0) {
        (*ahead)();
      } else if (edge(block + 1) > edge(block)) {
        body(begin + edge(block), edge(block + 1) - edge(block));
      }
    }
  });
}

// A right-looking factorisation. While the other columns take a panel's update, one thread updates
// and factors the next panel.
template <typename Factor, typename Update>
void sweep_panels(ThreadPool* pool, int steps, int columns, int width, Factor factor,
                  Update update) {
  factor(0, std::min(width, steps));
  for (int k = 0; k < steps; k += width) {
    const int size = std::min(width, steps - k), next = k + size,
              next_size = std::min(width, steps - next);
    for_each_block(
        pool, next + next_size, columns, kBlock,
        [&](int first, int count) { update(k, size, first, count); },
        [&] {
          if (next_size == 0) return;
          update(k, size, next, next_size);
          factor(next, next_size);
        });
  }
}

// Multiplies `count` columns, from row k down, by the product of `size` reflectors or its adjoint.
template <typename T>
void reflect(bool is_adjoint, Matrix<T> reflectors, int k, int size, const T* triangle, T* columns,
             int count) {
  const char transpose = !is_adjoint ? 'N' : ComplexElement<T> ? 'C' : 'T';
  T work[kBlock * kReflectors];
  for (int done = 0; done < count; done += kBlock) {
    larfb<T>(kColumnMajor, 'L', transpose, 'F', 'C', reflectors.rows - k,
             std::min(kBlock, count - done), size, reflectors.at(k, k), reflectors.stride, triangle,
             kReflectors, columns + int64_t{done} * reflectors.stride, reflectors.stride, work,
             kBlock);
  }
}

}  // namespace

template <typename T>
void Blocked<T>::solve_triangular(Triangle t, Matrix<T> a, Matrix<T> b) const {
  const bool is_left = t.side == CblasLeft;
  const int systems = is_left ? b.columns : b.rows;
  // trsm would first pack the matrix, which takes longer than solving one system.
  if (systems == 1 && (is_left || !ComplexElement<T> || t.transpose != CblasConjTrans)) {
    const bool is_transposed = (t.transpose != CblasNoTrans) == is_left;
    const CBLAS_TRANSPOSE transpose = is_left         ? t.transpose
                                      : is_transposed ? CblasTrans
                                                      : CblasNoTrans;
    return trsv<T>(CblasColMajor, t.uplo, transpose, t.diagonal, a.rows, a.data, a.stride, b.data,
                   is_left ? 1 : b.stride);
  }
  const auto solve = [&](int first, int count) {
    trsm<T>(CblasColMajor, t.side, t.uplo, t.transpose, t.diagonal, is_left ? b.rows : count,
            is_left ? count : b.columns, factor<T, 1>(), a.data, a.stride,
            is_left ? b.at(0, first) : b.at(first, 0), b.stride);
  };
  if (std::max(a.rows, systems) <= kMaxUnblocked) return solve(0, systems);
  // Each block packs all of `a`, so blocks are wide.
  for_each_block(pool, 0, systems, std::clamp(systems, 32, 2 * kBlock), solve);
}

template <typename T>
int Blocked<T>::cholesky(bool is_lower, Matrix<T> a) const {
  const int n = a.rows;
  const char uplo = is_lower ? 'L' : 'U';
  if (n <= kMaxUnblocked) return potrf<T>(kColumnMajor, uplo, n, a.data, a.stride);
  // An upper triangle is a lower one in row-major order.
  const CBLAS_ORDER order = is_lower ? CblasColMajor : CblasRowMajor;
  const auto at = [&](int row, int column) {
    return is_lower ? a.at(row, column) : a.at(column, row);
  };
  constexpr int kWidth = 2 * kPanel;
  for (int k = 0; k < n; k += kWidth) {
    const int size = std::min(kWidth, n - k), next = k + size;
    if (const int info = potrf<T>(kColumnMajor, uplo, size, at(k, k), a.stride); info != 0)
      return k + info;
    for_each_block(pool, next, n, 2 * kBlock, [&](int first, int count) {
      trsm<T>(order, CblasRight, CblasLower, CblasConjTrans, CblasNonUnit, count, size,
              factor<T, 1>(), at(k, k), a.stride, at(first, k), a.stride);
    });
    for_each_block(pool, next, n, kBlock, [&](int first, int count) {
      syrk<T>(order, CblasLower, CblasNoTrans, count, size, -1, at(first, k), a.stride, 1,
              at(first, first), a.stride);
      const int below = first + count;
      if (below == n) return;
      gemm<T>(order, CblasNoTrans, CblasConjTrans, n - below, count, size, factor<T, -1>(),
              at(below, k), a.stride, at(first, k), a.stride, factor<T, 1>(), at(below, first),
              a.stride);
    });
  }
  return 0;
}

template <typename T>
int Blocked<T>::lu(Matrix<T> a, int* pivots) const {
  const int steps = std::min(a.rows, a.columns);
  if (steps <= kMaxUnblocked)
    return getrf<T>(kColumnMajor, a.rows, a.columns, a.data, a.stride, pivots);
  const auto swap_rows = [&](int begin, int end, int first, int count) {
    laswp<T>(kColumnMajor, count, a.at(0, first), a.stride, begin + 1, end, pivots, 1);
  };
  int info = 0;
  sweep_panels(
      pool, steps, a.columns, kPanel,
      [&](int k, int size) {
        const int own = getrf<T>(kColumnMajor, a.rows - k, size, a.at(k, k), a.stride, pivots + k);
        if (info == 0 && own > 0) info = k + own;
        for (int i = k; i < k + size; ++i) pivots[i] += k;
      },
      [&](int k, int size, int first, int count) {
        const int below = k + size;
        swap_rows(k, below, first, count);
        trsm<T>(CblasColMajor, CblasLeft, CblasLower, CblasNoTrans, CblasUnit, size, count,
                factor<T, 1>(), a.at(k, k), a.stride, a.at(k, first), a.stride);
        if (below == a.rows) return;
        gemm<T>(CblasColMajor, CblasNoTrans, CblasNoTrans, a.rows - below, count, size,
                factor<T, -1>(), a.at(below, k), a.stride, a.at(k, first), a.stride, factor<T, 1>(),
                a.at(below, first), a.stride);
      });
  // Each panel still lacks the swaps of those after it.
  share(pool, (steps - 1) / kPanel, [&](int64_t begin, int64_t end) {
    for (int k = begin * kPanel; k < end * kPanel; k += kPanel)
      swap_rows(k + kPanel, steps, k, kPanel);
  });
  return info;
}

template <typename T>
int Blocked<T>::qr(Matrix<T> a, T* taus) const {
  const int steps = std::min(a.rows, a.columns);
  if (std::max(a.rows, a.columns) <= kMaxSmallQr) {
    small_qr(a, taus);
    return 0;
  }
  if (steps <= kReflectors)
    return geqrf<T>(kColumnMajor, a.rows, a.columns, a.data, a.stride, taus);
  T triangles[2][kReflectors * kReflectors];  // Of this panel and the next.
  const auto triangle = [&](int k) { return triangles[k / kReflectors % 2]; };
  sweep_panels(
      pool, steps, a.columns, kReflectors,
      [&](int k, int size) {
        geqrt3<T>(kColumnMajor, a.rows - k, size, a.at(k, k), a.stride, triangle(k), kReflectors);
        for (int i = 0; i < size; ++i) taus[k + i] = triangle(k)[i * kReflectors + i];
      },
      [&](int k, int size, int first, int count) {
        reflect(true, a, k, size, triangle(k), a.at(k, first), count);
      });
  return 0;
}

template <typename T>
int Blocked<T>::form_q(Matrix<T> a, int count, const T* taus) const {
  if (a.rows <= kMaxSmallQr) {
    form_small_q(a, count, taus);
    return 0;
  }
  if (count <= kReflectors)
    return orgqr<T>(kColumnMajor, a.rows, a.columns, count, a.data, a.stride, taus);
  const int panels = round_up(count, kReflectors) / kReflectors;
  const int64_t elements = int64_t{a.stride} * count;
  const absl::StatusOr<HostBlock> memory =
      allocate_block(sizeof(T) * (elements + panels * kReflectors * kReflectors));
  if (!memory.ok()) return LAPACK_WORK_MEMORY_ERROR;
  const Matrix<T> reflectors{reinterpret_cast<T*>(memory->get()), a.rows, count, a.stride};
  const auto triangle = [&](int k) {
    return reflectors.data + elements + int64_t{k} * kReflectors;
  };
  const auto size_of_panel = [&](int k) { return std::min(kReflectors, count - k); };
  share(pool, panels, [&](int64_t begin, int64_t end) {
    for (int k = begin * kReflectors; k < end * kReflectors; k += kReflectors) {
      std::copy(a.at(0, k), a.at(0, k + size_of_panel(k)), reflectors.at(0, k));
      larft<T>(kColumnMajor, 'F', 'C', a.rows - k, size_of_panel(k), reflectors.at(k, k), a.stride,
               taus + k, triangle(k), kReflectors);
    }
  });
  // A column of the identity is changed only by the reflectors up to its own.
  for_each_block(pool, 0, a.columns, kPanel, [&](int first, int width) {
    const int end = first + width;
    std::fill(a.at(0, first), a.at(0, end), T(0));
    for (int j = first; j < end; ++j) *a.at(j, j) = 1;
    for (int k = (std::min(end, count) - 1) / kReflectors * kReflectors; k >= 0; k -= kReflectors) {
      const int from = std::max(first, k);
      reflect(false, reflectors, k, size_of_panel(k), triangle(k), a.at(k, from), end - from);
    }
  });
  return 0;
}

template struct Blocked<float>;
template struct Blocked<double>;
template struct Blocked<std::complex<float>>;
template struct Blocked<std::complex<double>>;

}  // namespace weft::lapack
