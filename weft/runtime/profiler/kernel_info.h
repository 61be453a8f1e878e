#pragma once

#include <cstdint>
#include <string>

namespace weft {

// What the compiler knows of one launch, for profiles.
struct KernelInfo {
  std::string name;    // Launches of equal kernels have the same.
  std::string result;  // The type of its largest result.
  std::string scope;
  bool backward = false;
  int64_t flops = 0;
  int64_t bytes = 0;   // That it reads and writes.
  std::string matmul;  // If it has one: whose code multiplies, and in what precision.
};

}  // namespace weft
