// OpenBLAS's routines, by element type. It runs on the calling thread alone: two pools that spin
// starve each other, so blocked.h shares large matrices between weft's threads instead.

#pragma once

#include <complex>
#include <tuple>

#include "absl/status/status.h"

#include "weft/runtime/base/element_type.h"

// NOLINTBEGIN(readability-identifier-naming): the names are LAPACK's.
#define lapack_complex_float std::complex<float>
#define lapack_complex_double std::complex<double>
// NOLINTEND(readability-identifier-naming)
#include "cblas.h"
#include "lapacke.h"

namespace weft::lapack {

// Nothing else here may be called before this has succeeded.
absl::Status load();
void* find(const char* symbol);

template <typename T>
using Real = decltype(std::abs(T()));

// The place of T among LAPACK's s, d, c and z.
template <typename T>
inline constexpr int kLetter = 2 * ComplexElement<T> + (sizeof(Real<T>) == 8);

#define WEFT_ROUTINE(name, prefix, real, complex, suffix)                                          \
  template <typename T, typename... Args>                                                          \
  auto name(Args... args) {                                                                        \
    using Types =                                                                                  \
        std::tuple<decltype(&prefix##s##real##suffix), decltype(&prefix##d##real##suffix),         \
                   decltype(&prefix##c##complex##suffix), decltype(&prefix##z##complex##suffix)>;  \
    constexpr const char* kNames[] = {#prefix "s" #real #suffix, #prefix "d" #real #suffix,        \
                                      #prefix "c" #complex #suffix, #prefix "z" #complex #suffix}; \
    static const auto routine =                                                                    \
        reinterpret_cast<std::tuple_element_t<kLetter<T>, Types>>(find(kNames[kLetter<T>]));       \
    return routine(args...);                                                                       \
  }
#define WEFT_BLAS(real, complex) WEFT_ROUTINE(real, scipy_cblas_, real, complex, )
#define WEFT_LAPACK(real, complex) WEFT_ROUTINE(real, scipy_LAPACKE_, real, complex, )
// For one that takes its workspace from the caller, or needs none.
#define WEFT_LAPACK_WORK(name) WEFT_ROUTINE(name, scipy_LAPACKE_, name, name, _work)

WEFT_BLAS(gemm, gemm)
WEFT_BLAS(syrk, herk)
WEFT_BLAS(trsm, trsm)
WEFT_BLAS(trsv, trsv)
WEFT_LAPACK(gees, gees)
WEFT_LAPACK(geev, geev)
WEFT_LAPACK(gehrd, gehrd)
WEFT_LAPACK(geqp3, geqp3)
WEFT_LAPACK(geqrf, geqrf)
WEFT_LAPACK(gesdd, gesdd)
WEFT_LAPACK(gesvd, gesvd)
WEFT_LAPACK(orgqr, ungqr)
WEFT_LAPACK(ormqr, unmqr)
WEFT_LAPACK(syevd, heevd)
WEFT_LAPACK(sytrd, hetrd)
WEFT_LAPACK_WORK(geqrt3)
WEFT_LAPACK_WORK(getrf)
WEFT_LAPACK_WORK(gtsv)
WEFT_LAPACK_WORK(larfb)
WEFT_LAPACK_WORK(larft)
WEFT_LAPACK_WORK(laswp)
WEFT_LAPACK_WORK(potrf)

#undef WEFT_LAPACK_WORK
#undef WEFT_LAPACK
#undef WEFT_BLAS
#undef WEFT_ROUTINE

inline constexpr int kColumnMajor = LAPACK_COL_MAJOR;

// CBLAS takes a real factor by value, and a complex one by its address.
template <typename T, int kValue>
auto factor() {
  static constexpr T kFactor = kValue;
  if constexpr (ComplexElement<T>) {
    return &kFactor;
  } else {
    return kFactor;
  }
}

}  // namespace weft::lapack
