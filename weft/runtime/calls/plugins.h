// Loading plug-ins, and calling the functions that they add.

#pragma once

#include "weft/runtime/calls/registry.h"
#include "weft/runtime/custom_kernel.h"
#include "weft/runtime/options.h"

namespace weft {

// Loads the files of Options::plugin that are not loaded yet. They stay until the process ends.
absl::Status load_plugins(const Options& options);

// `types` are those of the function's inputs, and then of its outputs. `label` is for errors.
Handler plugin_handler(std::string label, plugin::Function function, std::vector<ArrayType> types,
                       size_t inputs);

inline std::string gradient_kernel_of(const std::string& name) { return name + "_gradient"; }

}  // namespace weft
