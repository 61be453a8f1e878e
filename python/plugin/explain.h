// weft.explain. python/weft/_explain.py is the other side.

#pragma once

#include <span>
#include <string>

#include "weft/backends/driver/explain.h"

namespace weft::pjrt {

// A program that is explained before each call.
struct ExplainedProgram {
  // Leaves the report for this thread to fetch with weft_report.
  absl::Status explain(std::span<const Array> arguments) const;

  std::string text;
  Options options;
  std::string request;  // JSON.
};

}  // namespace weft::pjrt
