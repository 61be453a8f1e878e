// What runs compiled programs, without the compiler. Link the CMake target weft::runtime.

#ifndef WEFT_RUNTIME_H_
#define WEFT_RUNTIME_H_

#include "weft/models/tokenizer.h"
#include "weft/runtime/compiled_program.h"
#include "weft/runtime/custom_kernel.h"
#include "weft/runtime/profile.h"

#endif  // WEFT_RUNTIME_H_
