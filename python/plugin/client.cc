#include "python/plugin/client.h"

#include <numeric>

#include "weft/backends/backend.h"
#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/optimizations.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/client/client.h"

namespace weft::pjrt {
namespace {

using namespace std::string_view_literals;

absl::Status create_client(PJRT_Client_Create_Args& args) {
  auto client = std::make_unique<PJRT_Client>();
  WEFT_ASSIGN_OR_RETURN(client->options, options_from_environment());
  WEFT_RETURN_IF_ERROR(validate_options(client->options));
  WEFT_RETURN_IF_ERROR(find_backend(client->options.runtime).status());
  WEFT_ASSIGN_OR_RETURN(const std::string gpu,
                        Client::of_process().describe_device(client->options));
  for (int id = 0; id < client->options.devices; ++id) {
    PJRT_Device& device = client->own_devices.emplace_back();
    device.description = {id, absl::StrCat("WeftDevice(id=", id, ")"), gpu.empty() ? "weft" : gpu};
    client->devices.push_back(&device);
    client->memories.push_back(device.memory);
  }
  args.client = client.release();
  return absl::OkStatus();
}

void define_devices(PJRT_Api& api) {
  define(api.PJRT_DeviceDescription_Id, [](auto& args) { args.id = args.device_description->id; });
  define(api.PJRT_DeviceDescription_ProcessIndex, [](auto& args) { args.process_index = 0; });
  define(api.PJRT_DeviceDescription_Attributes, [](auto& args) { args.num_attributes = 0; });
  define(api.PJRT_DeviceDescription_Kind, [](auto& args) {
    lend(args.device_kind, args.device_kind_size, args.device_description->kind);
  });
  define(api.PJRT_DeviceDescription_DebugString, [](auto& args) {
    lend(args.debug_string, args.debug_string_size, args.device_description->name);
  });
  define(api.PJRT_DeviceDescription_ToString, [](auto& args) {
    lend(args.to_string, args.to_string_size, args.device_description->name);
  });
  define(api.PJRT_Device_GetDescription,
         [](auto& args) { args.device_description = &args.device->description; });
  define(api.PJRT_Device_IsAddressable, [](auto& args) { args.is_addressable = true; });
  define(api.PJRT_Device_LocalHardwareId,
         [](auto& args) { args.local_hardware_id = args.device->description.id; });
  define(api.PJRT_Device_AddressableMemories, [](auto& args) {
    lend(args.memories, args.num_memories, std::span(&args.device->memory, 1));
  });
  define(api.PJRT_Device_DefaultMemory, [](auto& args) { args.memory = args.device->memory; });
}

void define_memories(PJRT_Api& api) {
  define(api.PJRT_Memory_Id, [](auto& args) { args.id = args.memory->device->description.id; });
  define(api.PJRT_Memory_Kind, [](auto& args) { lend(args.kind, args.kind_size, kMemoryKind); });
  define(api.PJRT_Memory_Kind_Id, [](auto& args) { args.kind_id = 0; });
  define(api.PJRT_Memory_DebugString, [](auto& args) {
    lend(args.debug_string, args.debug_string_size, args.memory->device->description.name);
  });
  define(api.PJRT_Memory_ToString, [](auto& args) {
    lend(args.to_string, args.to_string_size, args.memory->device->description.name);
  });
  define(api.PJRT_Memory_AddressableByDevices, [](auto& args) {
    lend(args.devices, args.num_devices, std::span(&args.memory->device, 1));
  });
}

}  // namespace

absl::Status find_device(const PJRT_Client& client, int64_t id, PJRT_Device*& device) {
  if (id < 0 || id >= std::ssize(client.devices))
    return invalid("there is no device ", id, ": WEFT_FLAGS has --devices=", client.devices.size());
  device = client.devices[id];
  return absl::OkStatus();
}

void define_client(PJRT_Api& api) {
  define(api.PJRT_Client_Create, [](auto& args) { return create_client(args); });
  define(api.PJRT_Client_Destroy, [](auto& args) { delete args.client; });
  define(api.PJRT_Client_PlatformName,
         [](auto& args) { lend(args.platform_name, args.platform_name_size, "weft"sv); });
  define(api.PJRT_Client_PlatformVersion, [](auto& args) {
    lend(args.platform_version, args.platform_version_size, "weft " WEFT_VERSION ""sv);
  });
  define(api.PJRT_Client_ProcessIndex, [](auto& args) { args.process_index = 0; });
  define(api.PJRT_Client_Devices,
         [](auto& args) { lend(args.devices, args.num_devices, args.client->devices); });
  define(api.PJRT_Client_AddressableDevices, [](auto& args) {
    lend(args.addressable_devices, args.num_addressable_devices, args.client->devices);
  });
  define(api.PJRT_Client_AddressableMemories, [](auto& args) {
    lend(args.addressable_memories, args.num_addressable_memories, args.client->memories);
  });
  define(api.PJRT_Client_LookupDevice,
         [](auto& args) { return find_device(*args.client, args.id, args.device); });
  define(api.PJRT_Client_LookupAddressableDevice, [](auto& args) {
    return find_device(*args.client, args.local_hardware_id, args.addressable_device);
  });
  define(api.PJRT_Client_DefaultDeviceAssignment, [](auto& args) {
    std::iota(args.default_assignment, args.default_assignment + args.default_assignment_size, 0);
  });
  define_devices(api);
  define_memories(api);
}

}  // namespace weft::pjrt
