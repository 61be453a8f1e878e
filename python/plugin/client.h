#pragma once

#include <deque>
#include <string>
#include <vector>

#include "python/plugin/api.h"

#include "weft/runtime/options.h"

struct PJRT_DeviceDescription {
  int id;
  std::string name, kind;
};

struct PJRT_Memory {
  PJRT_Device* device;
};

// A device is a thread's share of the cores, or a GPU. Its arrays move to wherever they are needed.
struct PJRT_Device {
  PJRT_DeviceDescription description;
  PJRT_Memory own_memory = {this};
  PJRT_Memory* memory = &own_memory;
};

struct PJRT_Client {
  weft::Options options;  // From WEFT_FLAGS.
  std::deque<PJRT_Device> own_devices;
  std::vector<PJRT_Device*> devices;
  std::vector<PJRT_Memory*> memories;
};

namespace weft::pjrt {

inline constexpr std::string_view kMemoryKind = "device";

absl::Status find_device(const PJRT_Client& client, int64_t id, PJRT_Device*& device);

}  // namespace weft::pjrt
