// All of weft's public API. Link the CMake target weft::weft.

#pragma once

#include "weft/core/core.h"
#include "weft/models/generate.h"
#include "weft/models/image.h"
#include "weft/models/loader.h"
#include "weft/models/pretrained.h"
#include "weft/optim/optimizers.h"
#include "weft/runtime.h"
