#pragma once

#include "absl/strings/str_cat.h"

#include "weft/core/call_site.h"

namespace weft {

// Throws for a mistake in a layer's or a model's arguments, and names the user's line.
template <typename... Pieces>
[[noreturn]] void refuse(const Pieces&... pieces) {
  throw_at_call_site(absl::StrCat(pieces...));
}

}  // namespace weft
