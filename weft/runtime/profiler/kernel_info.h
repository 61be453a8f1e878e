#pragma once

#include <cstdint>
#include <string>
#include <vector>

namespace weft {

// What the compiler knows of one launch, for profiles.
struct KernelInfo {
  struct Line {
    std::string source;  // file:line
    int64_t weight;      // Lines share the launch's time in this proportion.
    bool operator==(const Line&) const = default;
  };

  std::string name;    // Launches of equal kernels have the same.
  std::string result;  // The type of its largest result.
  std::string scope;
  bool backward = false;
  int64_t flops = 0;
  int64_t bytes = 0;        // That it reads and writes.
  std::string matmul;       // If it has one: whose code multiplies, and in what precision.
  std::vector<Line> lines;  // That of its main op. A compiled loop has those of all its kernels.

  bool operator==(const KernelInfo&) const = default;
};

}  // namespace weft
