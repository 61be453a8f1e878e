// The calls that JAX makes of LAPACK, such as @lapack_sgetrf_ffi.

#pragma once

#include <map>
#include <string>

#include "weft/runtime/calls/registry.h"

namespace weft::lapack {

// `routine` is the name of the real form, such as "syevd".
std::string call_name(std::string_view routine, DType dtype);

std::map<std::string, Binder> binders();

}  // namespace weft::lapack
