// Flags as tables, so that nothing is global and a user's own flags cannot collide with weft's.

#pragma once

#include <span>
#include <string>
#include <variant>
#include <vector>

#include "absl/status/statusor.h"

#include "weft/runtime/options.h"

namespace weft {

// --name=VALUE, or --[no]name for a bool. Numbers may not be negative. A list takes one
// value each time that its flag is given.
struct Flag {
  std::string name;
  std::variant<bool*, int*, int64_t*, double*, std::string*, std::vector<std::string>*> target;
  std::string help;

  std::string value() const;
};

// The one table of options, bound to `options`.
std::vector<Flag> option_flags(Options& options);

// Sets the flags that `words` name, and returns the words that are not flags. A mistyped flag is an
// error that suggests the nearest one.
absl::StatusOr<std::vector<std::string>> parse_flags(std::span<const Flag> flags,
                                                     std::span<const std::string> words);

// One line for each flag, with its present value as the default.
std::string describe_flags(std::span<const Flag> flags);

// The defaults, as changed by WEFT_FLAGS.
absl::StatusOr<Options> options_from_environment();

// "; did you mean X?" for the candidate that is nearest to `word`, or nothing if none is near.
std::string suggestion(const std::string& word, std::span<const std::string> candidates);

}  // namespace weft
