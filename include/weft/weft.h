// All of weft's public API. Link the CMake target weft::weft.

#ifndef WEFT_WEFT_H_
#define WEFT_WEFT_H_

#include "weft/core/core.h"

#endif  // WEFT_WEFT_H_
