#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "absl/status/statusor.h"

#include "weft/runtime/dtype.h"

namespace weft {

// The processor that code is generated for. Kernels know it by these numbers alone.
struct Processor {
  static const Processor& host();
  // By LLVM's name, such as x86-64-v3 or znver4. No name, or "native", is the host.
  static absl::StatusOr<Processor> named(const std::string& cpu);

  bool has(const std::string& feature) const {
    return features.find("+" + feature + ",") != features.npos;
  }
  // The features that a processor must have to run the code.
  std::vector<std::string> required_features() const;

  std::string cpu;  // As LLVM names them.
  std::string features;
  int64_t vector_bytes;
  int64_t vector_registers;
  int64_t cache_bytes;  // The largest that a core has to itself.

  bool has_explicit_vectors = true;  // If not, all but matmuls are emitted as scalar loops.

  // Narrower types take as many lanes as f32, which most of them are converted to or from.
  int64_t lanes(DType dtype = f32) const { return vector_bytes / (size_of(dtype) == 8 ? 8 : 4); }
  // The lanes of a loop that wants this many vectors in flight.
  int64_t width(int64_t vectors, DType dtype = f32) const {
    return has_explicit_vectors ? vectors * lanes(dtype) : 1;
  }
};

}  // namespace weft
