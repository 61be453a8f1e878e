#pragma once

#include <optional>
#include <string>

#include "llvm/ADT/ArrayRef.h"
#include "llvm/ADT/StringRef.h"

#include "weft/runtime/options.h"

namespace weft {

std::string digest_of(llvm::ArrayRef<llvm::StringRef> parts);

// The name on disk of the program with this digest, as this build of the compiler compiles it with
// these options for this processor. With a dump or a plug-in, it has none.
std::optional<std::string> disk_key(const std::string& program, Options options);

}  // namespace weft
