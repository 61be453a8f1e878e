// What adds passes and back ends. It includes MLIR: link the CMake target weft::plugin.

#ifndef WEFT_PLUGIN_H_
#define WEFT_PLUGIN_H_

#include "weft/backends/plugin.h"

#endif  // WEFT_PLUGIN_H_
