#pragma once

#include <cstdint>
#include <string>

#include "absl/strings/str_cat.h"

#include "weft/runtime/base/memory.h"
#include "weft/runtime/error.h"

namespace weft {

template <typename... Pieces>
[[noreturn]] void fail(const Pieces&... pieces) {
  throw Error(absl::StrCat(pieces...));
}

// Runs `read`, and puts `path` before the message of its error.
template <typename F>
auto blaming(const std::string& path, F read) {
  try {
    return read();
  } catch (const Error& error) {
    fail(path, ": ", error.what());
  }
}

// Linux grants memory that it does not have, and kills the process that then touches it.
inline void require_memory(double bytes, const std::string& purpose) {
  if (bytes <= memory_limit()) return;
  fail("out of memory: ", purpose, " needs ", bytes < 1e18 ? format_bytes(bytes) : "over 1 EB",
       ", and this machine has ", format_bytes(memory_limit()));
}

// SplitMix64: the number at `index` of the stream that `seed` names, the same on every machine.
constexpr uint64_t random_bits(uint64_t seed, uint64_t index) {
  uint64_t z = seed + (index + 1) * 0x9e3779b97f4a7c15;
  z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
  z = (z ^ z >> 27) * 0x94d049bb133111eb;
  return z ^ z >> 31;
}

}  // namespace weft
