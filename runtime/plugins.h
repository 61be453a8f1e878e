// Loading plug-ins, and calling the functions that they add.

#ifndef WEFT_RUNTIME_PLUGINS_H_
#define WEFT_RUNTIME_PLUGINS_H_

#include "weft/runtime/array.h"
#include "weft/runtime/custom_kernel.h"
#include "weft/runtime/options.h"

namespace weft {

// Loads the files of Options::plugin that are not loaded yet. They stay until the process ends.
absl::Status load_plugins(const Options& options);

struct PluginFunction {
  // `types` and `addresses` are those of the inputs, and then of the outputs.
  absl::Status call(std::span<const ArrayType> types, void* const* addresses, size_t inputs) const;
  absl::Status call(std::span<const Array> inputs, std::span<const Array> outputs) const;

  std::string label;  // For errors.
  plugin::Function function;
};

// It lives until the process ends.
absl::StatusOr<const PluginFunction*> find_kernel(const std::string& name);

inline std::string gradient_kernel_of(const std::string& name) { return name + "_gradient"; }

}  // namespace weft

#endif  // WEFT_RUNTIME_PLUGINS_H_
