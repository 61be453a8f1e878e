#include "weft/runtime/calls/lapack/routines.h"

#include "absl/strings/str_cat.h"

#include "weft/runtime/base/memory.h"
#include "weft/runtime/calls/lapack/batch.h"
#include "weft/runtime/calls/lapack/blocked.h"

namespace weft::lapack {
namespace {

using Bound = absl::StatusOr<Handler>;

// What LAPACK gives for a matrix that it refuses. JAX then makes every result NaN.
constexpr int kNotFinite = -4;

// An empty matrix still needs a positive stride.
int stride(int rows) { return std::max(rows, 1); }

template <typename T>
struct Routines {
  using R = Real<T>;
  using C = std::complex<R>;
  static constexpr DType kT = dtype_of<T>(), kR = real_dtype(kT), kC = complex_dtype(kT);

  static ArrayType matrix(int rows, int columns, DType dtype = kT) {
    return {dtype, {columns, rows}};
  }
  static ArrayType vector(int size, DType dtype = kT) { return {dtype, {std::max(size, 0)}}; }
  static ArrayType info() { return {i32, {}}; }

  static Matrix<T> view(T* data, int rows, int columns) {
    return {data, rows, columns, stride(rows)};
  }
  // The iterative routines may not end on anything else.
  static bool is_finite(const T* data, int64_t count) {
    return std::all_of(data, data + count, [](T x) {
      return std::isfinite(std::real(x)) && std::isfinite(std::imag(x));
    });
  }

  static Bound cholesky(Batch call) {
    const int n = call.rows(0);
    const bool is_lower = call.letter("uplo", "LU") == 'L';
    return call.bind({matrix(n, n)}, {matrix(n, n), info()}, [=](const Problem& p) {
      return Blocked<T>{p.pool}.cholesky(is_lower, view(p.overwrite<T>(1, 0), n, n));
    });
  }

  static Bound lu(Batch call) {
    const int m = call.rows(0), n = call.columns(0);
    return call.bind(
        {matrix(m, n)}, {matrix(m, n), vector(std::min(m, n), i32), info()}, [=](const Problem& p) {
          return Blocked<T>{p.pool}.lu(view(p.overwrite<T>(1, 0), m, n), p.get<int>(2));
        });
  }

  static Bound solve_triangular(Batch call) {
    const char transpose = call.letter("trans_x", "NTC");
    const Triangle triangle{call.letter("side", "LR") == 'L' ? CblasLeft : CblasRight,
                            call.letter("uplo", "LU") == 'L' ? CblasLower : CblasUpper,
                            transpose == 'N'   ? CblasNoTrans
                            : transpose == 'T' ? CblasTrans
                                               : CblasConjTrans,
                            call.letter("diag", "NU") == 'U' ? CblasUnit : CblasNonUnit};
    const int m = call.rows(1), n = call.columns(1), side = triangle.side == CblasLeft ? m : n;
    return call.bind({matrix(side, side), matrix(m, n)}, {matrix(m, n)}, [=](const Problem& p) {
      Blocked<T>{p.pool}.solve_triangular(triangle, view(p.get<T>(0), side, side),
                                          view(p.overwrite<T>(2, 1), m, n));
      return 0;
    });
  }

  static Bound solve_tridiagonal(Batch call) {
    const int n = call.rows(0), count = call.columns(3);
    const ArrayType band = vector(n), b = matrix(n, count);
    return call.bind({band, band, band, b}, {band, band, band, b, info()}, [=](const Problem& p) {
      return gtsv<T>(kColumnMajor, n, count, p.overwrite<T>(4, 0) + 1, p.overwrite<T>(5, 1),
                     p.overwrite<T>(6, 2), p.overwrite<T>(7, 3), stride(n));
    });
  }

  static Bound qr(Batch call) {
    const int m = call.rows(0), n = call.columns(0);
    return call.bind({matrix(m, n)}, {matrix(m, n), vector(std::min(m, n))}, [=](const Problem& p) {
      return Blocked<T>{p.pool}.qr(view(p.overwrite<T>(1, 0), m, n), p.get<T>(2));
    });
  }

  static Bound pivoted_qr(Batch call) {
    const int m = call.rows(0), n = call.columns(0);
    const ArrayType a = matrix(m, n), order = vector(n, i32);
    return call.bind({a, order}, {a, order, vector(std::min(m, n))}, [=](const Problem& p) {
      return geqp3<T>(kColumnMajor, m, n, p.overwrite<T>(2, 0), stride(m), p.overwrite<int>(3, 1),
                      p.get<T>(4));
    });
  }

  static Bound form_q(Batch call) {
    const int m = call.rows(0), n = call.columns(0), count = call.rows(1);
    call.require(count <= n && n <= m);
    return call.bind({matrix(m, n), vector(count)}, {matrix(m, n)}, [=](const Problem& p) {
      return Blocked<T>{p.pool}.form_q(view(p.overwrite<T>(2, 0), m, n), count, p.get<T>(1));
    });
  }

  static Bound multiply_by_q(Batch call) {
    const bool is_left = call.number("left", 0, 1), is_adjoint = call.number("transpose", 0, 1);
    const int m = call.rows(2), n = call.columns(2), side = is_left ? m : n;
    const int width = call.columns(0), count = call.rows(1);
    call.require(count <= std::min(side, width));
    return call.bind({matrix(side, width), vector(count), matrix(m, n)}, {matrix(m, n)},
                     [=](const Problem& p) {
                       // LAPACK writes to the reflectors, and restores them.
                       return with_copy(p.get<T>(0), int64_t{side} * count, [&](T* reflectors) {
                         return ormqr<T>(kColumnMajor, is_left ? 'L' : 'R',
                                         !is_adjoint         ? 'N'
                                         : ComplexElement<T> ? 'C'
                                                             : 'T',
                                         m, n, count, reflectors, stride(side), p.get<T>(1),
                                         p.overwrite<T>(3, 2), stride(m));
                       });
                     });
  }

  static Bound eigh(Batch call) {
    const int n = call.rows(0);
    const char mode = call.letter("mode", "NV"), uplo = call.letter("uplo", "LU");
    return call.bind({matrix(n, n)}, {matrix(n, n), vector(n, kR), info()}, [=](const Problem& p) {
      return syevd<T>(kColumnMajor, mode, uplo, n, p.overwrite<T>(1, 0), stride(n), p.get<R>(2));
    });
  }

  template <bool kDivides>
  static Bound svd(Batch call) {
    const int m = call.rows(0), n = call.columns(0), k = std::min(m, n);
    const char mode = call.letter("mode", "ASN");
    // Vectors that are not asked for may have either shape.
    const bool is_full = mode == 'A' || (mode == 'N' && call.columns(3) == m && call.rows(4) == n);
    const int u_columns = is_full ? m : k, v_rows = is_full ? n : k;
    return call.bind({matrix(m, n)},
                     {matrix(m, n), vector(k, kR), matrix(m, u_columns), matrix(v_rows, n), info()},
                     [=](const Problem& p) {
                       T *a = p.overwrite<T>(1, 0), *u = p.get<T>(3), *v = p.get<T>(4);
                       if (!is_finite(a, int64_t{m} * n)) return kNotFinite;
                       if constexpr (kDivides) {
                         return gesdd<T>(kColumnMajor, mode, m, n, a, stride(m), p.get<R>(2), u,
                                         stride(m), v, stride(v_rows));
                       } else {
                         std::vector<R> unconverged(k);
                         return gesvd<T>(kColumnMajor, mode, mode, m, n, a, stride(m), p.get<R>(2),
                                         u, stride(m), v, stride(v_rows), unconverged.data());
                       }
                     });
  }

  static Bound eig(Batch call) {
    const int n = call.rows(0);
    const char left = call.letter("compute_left", "NV"), right = call.letter("compute_right", "NV");
    std::vector<ArrayType> results = {vector(n), matrix(n, n, kC), matrix(n, n, kC), info()};
    if (!ComplexElement<T>) results.insert(results.begin(), vector(n));
    return call.bind({matrix(n, n)}, results, [=](const Problem& p) {
      if (!is_finite(p.get<T>(0), int64_t{n} * n)) return kNotFinite;
      return with_copy(p.get<T>(0), int64_t{n} * n, [&](T* a) {
        if constexpr (ComplexElement<T>) {
          return geev<T>(kColumnMajor, left, right, n, a, stride(n), p.get<T>(1), p.get<T>(2),
                         stride(n), p.get<T>(3), stride(n));
        } else {
          const int status = geev<T>(kColumnMajor, left, right, n, a, stride(n), p.get<T>(1),
                                     p.get<T>(2), p.get<T>(3), stride(n), p.get<T>(4), stride(n));
          if (status == 0 && left == 'V') unpack_pairs(n, p.get<T>(2), a, p.get<C>(3));
          if (status == 0 && right == 'V') unpack_pairs(n, p.get<T>(2), a, p.get<C>(4));
          return status;
        }
      });
    });
  }

  // LAPACK has left real columns in `vectors`: of a conjugate pair, the first one's two parts.
  static void unpack_pairs(int64_t n, const R* imaginary, R* spare, C* vectors) {
    std::copy_n(reinterpret_cast<const R*>(vectors), n * n, spare);
    for (int64_t j = 0; j < n; ++j) {
      const bool is_pair = j + 1 < n && imaginary[j] != 0;
      for (int64_t i = j * n; i < (j + 1) * n; ++i) {
        vectors[i] = {spare[i], is_pair ? spare[i + n] : 0};
        if (is_pair) vectors[i + n] = std::conj(vectors[i]);
      }
      j += is_pair;
    }
  }

  static Bound schur(Batch call) {
    const int n = call.rows(0);
    const char mode = call.letter("mode", "NV"), sort = call.letter("sort", "N");
    std::vector<ArrayType> results = {matrix(n, n), matrix(n, n), vector(n), info(), info()};
    if (!ComplexElement<T>) results.insert(results.begin() + 2, vector(n));
    return call.bind({matrix(n, n)}, results, [=](const Problem& p) {
      T* a = p.overwrite<T>(1, 0);
      if (!is_finite(a, int64_t{n} * n)) return kNotFinite;
      if constexpr (ComplexElement<T>) {
        return gees<T>(kColumnMajor, mode, sort, nullptr, n, a, stride(n), p.get<int>(4),
                       p.get<T>(3), p.get<T>(2), stride(n));
      } else {
        return gees<T>(kColumnMajor, mode, sort, nullptr, n, a, stride(n), p.get<int>(5),
                       p.get<T>(3), p.get<T>(4), p.get<T>(2), stride(n));
      }
    });
  }

  static Bound hessenberg(Batch call) {
    const int n = call.rows(0), low = call.number("low", 1, stride(n)),
              high = call.number("high", std::min(low, n), n);
    return call.bind({matrix(n, n)}, {matrix(n, n), vector(n - 1), info()}, [=](const Problem& p) {
      return gehrd<T>(kColumnMajor, n, low, high, p.overwrite<T>(1, 0), stride(n), p.get<T>(2));
    });
  }

  static Bound tridiagonal(Batch call) {
    const int n = call.rows(0);
    const char uplo = call.letter("uplo", "LU");
    return call.bind({matrix(n, n)},
                     {matrix(n, n), vector(n, kR), vector(n - 1, kR), vector(n - 1), info()},
                     [=](const Problem& p) {
                       return sytrd<T>(kColumnMajor, uplo, n, p.overwrite<T>(1, 0), stride(n),
                                       p.get<R>(2), p.get<R>(3), p.get<T>(4));
                     });
  }

  static int with_copy(const T* data, int64_t count, absl::FunctionRef<int(T*)> use) {
    const absl::StatusOr<HostBlock> memory = allocate_block(count * sizeof(T));
    if (!memory.ok()) return LAPACK_WORK_MEMORY_ERROR;
    T* copy = reinterpret_cast<T*>(memory->get());
    std::copy_n(data, count, copy);
    return use(copy);
  }

  static void add_to(std::map<std::string, Binder>& all) {
    constexpr std::pair<const char*, Bound (*)(Batch)> kRoutines[] = {{"gees", schur},
                                                                      {"geev", eig},
                                                                      {"gehrd", hessenberg},
                                                                      {"geqp3", pivoted_qr},
                                                                      {"geqrf", qr},
                                                                      {"gesdd", svd<true>},
                                                                      {"gesvd", svd<false>},
                                                                      {"getrf", lu},
                                                                      {"gtsv", solve_tridiagonal},
                                                                      {"orgqr", form_q},
                                                                      {"ormqr", multiply_by_q},
                                                                      {"potrf", cholesky},
                                                                      {"syevd", eigh},
                                                                      {"sytrd", tridiagonal},
                                                                      {"trsm", solve_triangular}};
    for (const auto& [name, bind] : kRoutines) {
      all[call_name(name, kT)] = [bind](const Step& step, const Step::Call& call, Device*) {
        return bind(Batch(step, call));
      };
    }
  }
};

}  // namespace

std::string call_name(std::string_view routine, DType dtype) {
  std::string name(routine);
  // What is orthogonal or symmetric for real numbers is unitary or Hermitian for complex ones.
  if (is_complex(dtype) && name.starts_with("or")) name.replace(0, 2, "un");
  if (is_complex(dtype) && name.starts_with("sy")) name.replace(0, 2, "he");
  const char* letter = dtype == f32 ? "s" : dtype == f64 ? "d" : dtype == c64 ? "c" : "z";
  return absl::StrCat("lapack_", letter, name, "_ffi");
}

std::map<std::string, Binder> binders() {
  std::map<std::string, Binder> all;
  Routines<float>::add_to(all);
  Routines<double>::add_to(all);
  Routines<std::complex<float>>::add_to(all);
  Routines<std::complex<double>>::add_to(all);
  return all;
}

}  // namespace weft::lapack
