#pragma once

#include <immintrin.h>

#include <chrono>
#include <thread>

namespace weft {

// Bridges the serial kernels within a step, and the host's work between two steps.
inline constexpr auto kSpinTime = std::chrono::microseconds(500);

// Waits for `done` without sleeping. After a few microseconds it starts to offer the core to
// others, in case the thread that it waits for has none.
template <typename Done>
bool spin_until(Done done, std::chrono::nanoseconds limit) {
  const auto spin = [&] {
    for (int i = 0; i < 256; ++i, _mm_pause()) {
      if (done()) return true;
    }
    return false;
  };
  if (spin()) return true;
  for (const auto start = std::chrono::steady_clock::now(); !spin(); std::this_thread::yield()) {
    if (std::chrono::steady_clock::now() - start > limit) return false;
  }
  return true;
}

}  // namespace weft
