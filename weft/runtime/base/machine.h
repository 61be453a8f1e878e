// What this machine is, and what it can do at best.

#pragma once

#include <cstdint>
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

// In gigabytes a second.
struct Bandwidth {
  double reading;
  double updating;  // What is read and what is written both count.
};

// Of an array of about `bytes`, which a cache may hold.
Bandwidth measure_bandwidth(int threads, int64_t bytes);

}  // namespace weft
