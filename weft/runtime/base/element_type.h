#pragma once

#include "weft/runtime/dtype.h"

namespace weft {

// Calls `f` with a value of the dtype's C++ type.
template <typename F>
void with_element_type(DType dtype, F f) {
  auto try_each = [&](auto... values) {
    (void)((dtype_of<decltype(values)>() == dtype && (f(values), true)) || ...);
  };
  try_each(bool(), int8_t(), int16_t(), int32_t(), int64_t(), uint8_t(), uint16_t(), uint32_t(),
           uint64_t(), Float16(), BFloat16(), float(), double());
}

}  // namespace weft
