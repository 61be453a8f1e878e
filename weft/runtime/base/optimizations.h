// The optimisations that --disable can leave out.

#pragma once

#include <string_view>

#include "absl/status/status.h"

#include "weft/runtime/options.h"

namespace weft {

// Looked up at compile time, so that a misspelt name does not build.
class Optimization {
 public:
  static constexpr std::string_view kNames[] = {"hoist",
                                                "dead-carries",
                                                "in-place",
                                                "inline-loops",
                                                "lanes",
                                                "masked-updates",
                                                "rows",
                                                "column-sums",
                                                "tiles",
                                                "epilogues",
                                                "causal",
                                                "recompute",
                                                "schedule",
                                                "horizontal",
                                                "fold-views",
                                                "device-loops",
                                                "local-conditions",
                                                "buckets",
                                                "small-solvers",
                                                "lanes-last",
                                                "attention",
                                                "paired-gathers",
                                                "vector-sort",
                                                "transposes",
                                                "interleave",
                                                "shared-scatter",
                                                "implicit-operands"};

  consteval Optimization(const char* name) : name_(name) {
    for (const std::string_view* known = kNames; *known != name_;) ++known;
  }

  std::string_view name() const { return name_; }

 private:
  std::string_view name_;
};

bool is_enabled(const Options& options, Optimization optimization);

// Refuses a value that an option does not take.
absl::Status validate_options(const Options& options);

}  // namespace weft
