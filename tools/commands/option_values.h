#pragma once

#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "weft/runtime/options.h"

namespace weft {

struct Setting {
  std::string flag;  // --runtime=thunk
  Options options;
  std::string caveat;  // What its time cannot show.
};

// `base` with each value of one option. `request` is its name, for the usual values with base's own
// first, or NAME=VALUE,VALUE,...
absl::StatusOr<std::vector<Setting>> settings_to_compare(const std::string& request,
                                                         const Options& base);

}  // namespace weft
