#pragma once

#include "weft/backends/emit/math_parts.h"

namespace weft::vector_math {

Value sin(CodeBuilder& b, Value x);
Value cos(CodeBuilder& b, Value x);
Value tan(CodeBuilder& b, Value x);
Value atan2(CodeBuilder& b, Value y, Value x);

}  // namespace weft::vector_math
