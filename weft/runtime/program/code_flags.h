// The options that a stored program keeps.

#pragma once

#include "weft/runtime/options.h"
#include "weft/runtime/program/program_file.h"

namespace weft {

// Whether an option decides what code is made, and not only how it runs or where it is kept.
bool shapes_code(const std::string& flag_name);

// Those of such options that differ from their defaults, as words like --runtime=thunk.
std::vector<std::string> code_flags(Options options);

// The options that `entry` was compiled with, and for the rest those of `running`.
absl::StatusOr<Options> options_of(const StoredEntry& entry, Options running);

}  // namespace weft
