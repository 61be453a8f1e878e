// A plug-in with a kernel, a pass and a back end. It needs only the installed package:
//
//   cmake -S . -B build && cmake --build build
//   weft run softplus.mlir --plugin=build/libexample_plugin.so --runtime=tape
//   WEFT_FLAGS=--plugin=build/libexample_plugin.so build/fit_with_kernel

#include <weft/runtime.h>

#include "parts.h"

void weft_plugin() {
  add_lambert_w();
  add_stable_softplus();
  add_tape();
}
