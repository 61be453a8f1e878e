// NumPy's format for one array: versions 1 to 3, either byte order, and C or Fortran order.

#pragma once

#include <string>
#include <string_view>

#include "absl/status/statusor.h"

#include "weft/runtime/base/array.h"

namespace weft {

// NumPy's own limit.
inline constexpr int64_t kMaxNpyHeaderBytes = 10'000;
inline constexpr std::string_view kNpyMagic = "\x93NUMPY";

// NumPy has no bf16, and saves JAX's as two untyped bytes; those are read and written as bf16.
absl::StatusOr<Array> parse_npy(std::string_view bytes);
absl::StatusOr<Array> read_npy(const std::string& path);
absl::Status write_npy(const std::string& path, const Array& array);

}  // namespace weft
