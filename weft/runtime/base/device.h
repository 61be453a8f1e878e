// What arrays and executables know of a processor that has memory of its own.

#pragma once

#include <functional>
#include <span>
#include <string>

#include "weft/runtime/base/array.h"

namespace weft {

// It does its work in the order in which it was given, while the host goes on.
class Device {
 public:
  virtual ~Device() = default;

  // What a report of its times must say: its name, or that it is simulated, and what in the
  // environment changes its arithmetic.
  virtual std::string description() const = 0;

  // The elements are uninitialised.
  virtual absl::StatusOr<Array> allocate(ArrayType type) = 0;
  // A new array on this device, wherever the given one is.
  virtual absl::StatusOr<Array> copy(const Array& array) = 0;

  // Waits for all the work that it has been given.
  virtual absl::Status wait() = 0;
  // Waits for the work that `enqueue` gives it, and returns the milliseconds by its own clock.
  virtual absl::StatusOr<double> time(const std::function<absl::Status()>& enqueue) = 0;
};

// The elements of one array. Its device outlives it.
class DeviceMemory {
 public:
  // Without a device, they are spread over several.
  explicit DeviceMemory(const Device* device) : device_(device) {}
  virtual ~DeviceMemory() = default;

  const Device* device() const { return device_; }
  // Waits for the work that writes them.
  virtual absl::Status read(std::span<std::byte> destination) const = 0;

 private:
  const Device* device_;
};

}  // namespace weft
