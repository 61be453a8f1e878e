// Kernels written by hand, which programs call by name. docs/extending.md has an example.

#pragma once

#include <functional>
#include <span>
#include <string>
#include <type_traits>

#include "weft/runtime/dtype.h"
#include "weft/runtime/error.h"

namespace weft::plugin {

// Dense, row-major elements, for the length of one call. Memory is `const void` or `void`.
template <typename Memory>
struct TensorView {
  // Throws if they are of another type.
  template <typename T>
  auto elements() const {
    if (dtype != dtype_of<T>()) {
      throw Error("takes " + std::string(name_of(dtype_of<T>())) + ", not " +
                  std::string(name_of(dtype)));
    }
    size_t count = 1;
    for (const int64_t size : shape) count *= size;
    return std::span(static_cast<std::conditional_t<std::is_const_v<Memory>, const T, T>*>(data),
                     count);
  }

  Memory* data;
  DType dtype;
  std::span<const int64_t> shape;
};
using Inputs = std::span<const TensorView<const void>>;
using Outputs = std::span<const TensorView<void>>;

// Fills every output, and has no other effect. No output overlaps an input. Several threads may be
// in it at once. What it throws fails the program's call.
using Function = std::function<void(Inputs, Outputs)>;

// `gradient` takes the inputs, the outputs and a cotangent of each output, and gives a cotangent of
// each input. It becomes the kernel NAME_gradient. Throws if a name is taken.
void add_kernel(const std::string& name, Function kernel, Function gradient = nullptr);

}  // namespace weft::plugin

// A plug-in defines this, and adds its parts there. --plugin=FILE calls it once in a process.
extern "C" [[gnu::visibility("default")]] void weft_plugin();
