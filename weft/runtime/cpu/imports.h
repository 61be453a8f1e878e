// Everything that generated code may call. The table only grows: a function whose meaning must
// change gets a new name, so that stored code keeps working.

#pragma once

#include "weft/runtime/cpu/object_code.h"

namespace weft {

// i32 (Call*, i64 step): executes the thunk of one step. Zero ends the call.
inline constexpr char kExecuteStepImport[] = "weft_execute_step_v1";
// The functions in calls/onednn.h.
inline constexpr char kMatmulImport[] = "weft_matmul_f32_v1";
inline constexpr char kMatmulBf16Import[] = "weft_matmul_bf16_v1";
inline constexpr char kMatmulI8Import[] = "weft_matmul_i8_v1";

const SymbolTable& runtime_imports();

}  // namespace weft
