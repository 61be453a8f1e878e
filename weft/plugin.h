// What adds passes and back ends. It includes MLIR: link the CMake target weft::plugin.

#pragma once

#include "weft/backends/plugin.h"
