#pragma once

#include "weft/runtime/dtype.h"

namespace weft {

template <typename T>
concept ComplexElement = is_complex(dtype_of<T>());

// Calls `f` with a value of the dtype's C++ type.
template <typename F>
void with_element_type(DType dtype, F f) {
  auto try_each = [&](auto... values) {
    (void)((dtype_of<decltype(values)>() == dtype && (f(values), true)) || ...);
  };
  try_each(bool(), int8_t(), int16_t(), int32_t(), int64_t(), uint8_t(), uint16_t(), uint32_t(),
           uint64_t(), Float16(), BFloat16(), float(), double(), std::complex<float>(),
           std::complex<double>(), Tiny<i4>(), Tiny<u4>(), Tiny<f8e3m4>(), Tiny<f8e4m3>(),
           Tiny<f8e4m3fn>(), Tiny<f8e4m3fnuz>(), Tiny<f8e4m3b11fnuz>(), Tiny<f8e5m2>(),
           Tiny<f8e5m2fnuz>(), Tiny<f8e8m0fnu>(), Tiny<f4e2m1fn>());
}

}  // namespace weft
