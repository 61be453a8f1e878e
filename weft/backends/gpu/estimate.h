// The least time that a program's launches could take on an H100, from counts alone.

#pragma once

#include <map>
#include <string>

#include "weft/runtime/program/program.h"

namespace weft::gpu {

struct KernelWork {
  int64_t operations = 0;  // Off the tensor cores. A multiply-add is one.
  int64_t tensor_flops = 0;
  std::string tensor_format;
};

// By the name in a step's info. A loop within a kernel has none.
using KernelWorks = std::map<std::string, KernelWork>;

// A table of the launches. The program's objects are PTX, whose registers it asks of ptxas.
std::string estimate(const Program& program, const KernelWorks& works);

}  // namespace weft::gpu
