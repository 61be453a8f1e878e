// What this machine is, and what it can do at best.

#pragma once

#include <string>

namespace weft {

std::string processor_name();

// Each for a second.
struct Peak {
  double gigaflops;  // Of f32 multiply-adds on registers.
  double gigabytes;  // Read and written back, in an array that no cache holds.
};

// Takes a fifth of a second, once for each number of threads.
Peak measure_peak(int threads);

}  // namespace weft
