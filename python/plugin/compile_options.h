#pragma once

#include <vector>

#include "absl/status/statusor.h"

#include "weft/runtime/options.h"

namespace weft::pjrt {

// What weft needs of XLA's CompileOptionsProto.
struct CompileOptions {
  // JAX's compiler_options change `defaults`. Those that are XLA's own are ignored.
  static absl::StatusOr<CompileOptions> parse(std::string_view proto, const Options& defaults);

  Options options;
  std::string explain;            // If weft.explain made the program: what it knows, as JSON.
  std::vector<int64_t> devices;   // For each partition.
  std::string device_assignment;  // The same, as it came.
};

}  // namespace weft::pjrt
