#pragma once

#include <mutex>

#include "python/plugin/client.h"

#include "weft/runtime/base/array.h"

// Buffers may share their elements: a program overwrites only what has no other owner.
struct PJRT_Buffer {
  // Empty if it has been deleted or donated.
  weft::Array get() {
    const std::lock_guard lock(mutex);
    return array;
  }
  void set(weft::Array value) {
    const std::lock_guard lock(mutex);
    std::swap(array, value);
  }

  PJRT_Device* const device;
  const PJRT_Buffer_Type type;
  const weft::Shape shape;
  weft::Array array;               // Of bytes, if weft lacks the type.
  weft::Device* writer = nullptr;  // A GPU that may still be at work on it.

  // The elements outlive a deletion while NumPy refers to them.
  weft::Array lent;
  int borrowers = 0;
  std::mutex mutex;
};

namespace weft::pjrt {

PJRT_Buffer_Type to_pjrt(DType dtype);
absl::Status deleted_buffer();

}  // namespace weft::pjrt
