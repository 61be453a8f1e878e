// Measures a program, and says why it takes that long. The C++ API, the command and JAX share it.

#pragma once

#include <span>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "weft/runtime/base/array.h"
#include "weft/runtime/explanation.h"
#include "weft/runtime/options.h"

namespace weft {

// What the caller knows of a function, beyond its program.
struct ExplainRequest {
  std::string name;
  std::vector<std::string> argument_names;  // If its locations lack them.
  std::string file;                         // Where it was defined.
  int line = 0;
  int64_t calls = 0;  // That will share its compilation. 0 if unknown.
  int64_t traces = 1;
  std::string retrace_reason;  // "x changed from f32[8] to f32[9]".
  double trace_milliseconds = 0;
};

// `text` is the program's IR, with locations. Nothing is written to `arguments`.
absl::StatusOr<Explanation> explain_program(const std::string& text,
                                            std::span<const Array> arguments,
                                            const Options& options, const ExplainRequest& request);

}  // namespace weft
