// What this processor can run, found out without LLVM.

#pragma once

#include <span>
#include <string>
#include <string_view>

#include "absl/status/status.h"

namespace weft {

// Whether this is one of the extensions of x86-64 that generated code may use, by LLVM's name. The
// compiler switches all others off, so a program's list of features is complete.
bool is_checkable_feature(std::string_view name);

// Whether this processor, and the system, have one of those.
bool has_feature(std::string_view name);

// Refuses code for `target` if this processor, or the system, lacks one of its features.
absl::Status require_features(const std::string& target, std::span<const std::string> features);

}  // namespace weft
