// Tensors, ops and transforms: all of weft except its optimizers and layers.

#pragma once

#include "weft/core/autodiff.h"
#include "weft/core/control_flow.h"
#include "weft/core/custom_call.h"
#include "weft/core/fft.h"
#include "weft/core/imported_program.h"
#include "weft/core/jit.h"
#include "weft/core/linalg.h"
#include "weft/core/ops.h"
#include "weft/core/parallel.h"
#include "weft/core/random.h"
#include "weft/core/save.h"
#include "weft/core/scope.h"
#include "weft/core/tensor.h"
#include "weft/core/tree.h"
#include "weft/core/vmap.h"
#include "weft/runtime/profile.h"
