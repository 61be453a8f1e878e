// What runs compiled programs, without the compiler. Link the CMake target weft::runtime.

#pragma once

#include "weft/models/tokenizer.h"
#include "weft/runtime/compiled_program.h"
#include "weft/runtime/custom_kernel.h"
#include "weft/runtime/profile.h"
