// Compares what the runtimes compute with what the reference does.

#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "mlir/IR/BuiltinOps.h"

#include "weft/runtime/base/array.h"
#include "weft/runtime/options.h"

namespace weft {

// For floats. A NaN matches any NaN, and with no tolerance at all a zero's sign must match too.
struct Tolerance {
  double absolute = 0;
  double relative = 0;
};

// "differs in 3 of 12 elements; at [1, 2] it is 4, not 5", or nothing. The types are equal.
std::optional<std::string> difference(const Array& actual, const Array& wanted,
                                      Tolerance tolerance = {});

// The flags that select the runtime, fusion, threads and guard pages of `options`.
std::string describe_setting(const Options& options);

// Runs @main under each of `settings`. The error for the first that disagrees with the reference
// names the first kernel that does. Floats may differ by what their type and the program's own
// sensitivity to rounding explain.
absl::Status check_against_reference(mlir::ModuleOp module, std::span<const Array> arguments,
                                     std::span<const Options> settings);

}  // namespace weft
