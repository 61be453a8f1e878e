#pragma once

#include <optional>
#include <string>
#include <vector>

#include "weft/ir/location.h"
#include "weft/ir/ops.h"

namespace weft::explain {

// What a diagnosis needs of the program as it was written, since the passes change that.
struct InputFacts {
  explicit InputFacts(mlir::func::FuncOp main);

  std::vector<std::string> argument_names;
  std::optional<ir::Origin> widening;  // The largest conversion of narrower floats to f64.
  int64_t ops = 0;
  ir::Origin busiest_line;  // The one that made the most of them.
  int64_t busiest_line_ops = 0;
};

}  // namespace weft::explain
