#pragma once

#include "weft/backends/emit/math_parts.h"

namespace weft::vector_math {

Value pow(CodeBuilder& b, Value x, Value y);
Value cbrt(CodeBuilder& b, Value x);

}  // namespace weft::vector_math
