#pragma once

#include <string>

#include "absl/status/status.h"
#include "llvm/ADT/StringRef.h"

namespace weft::ir {

// Parsers and passes recurse, so these keep them within a thread's stack.
inline constexpr int kMaxNesting = 200;         // Of brackets, and of regions and calls together.
inline constexpr int kMaxLocationDepth = 1000;  // Of locations that name other locations.
inline constexpr int kMaxTypeParts = 1000;      // Of a type alias that names other aliases.

// Refuses text that is past those limits, before MLIR's parser meets it.
absl::Status check_nesting(llvm::StringRef text, const std::string& name);

}  // namespace weft::ir
