#include "python/plugin/compile_options.h"

#include <protozero/pbf_reader.hpp>

#include "weft/runtime/base/flags.h"
#include "weft/runtime/base/status.h"

namespace weft::pjrt {
namespace {

using protozero::pbf_reader;

// The numbers of fields in xla/pjrt/proto/compile_options.proto and xla/xla_data.proto.
constexpr int kBuildOptions = 3, kOverrides = 7;
constexpr int kReplicas = 4, kDeviceAssignment = 9;
constexpr int kComputationDevices = 3, kReplicaDeviceIds = 1;
constexpr int kMapKey = 1;
constexpr int kString = 1, kBool = 2, kInteger = 3;

std::string value_of(pbf_reader override) {
  if (!override.next()) return "";
  if (override.tag() == kString) return override.get_string();
  if (override.tag() == kBool) return override.get_bool() ? "true" : "false";
  if (override.tag() == kInteger) return absl::StrCat(override.get_int64());
  return absl::StrCat(override.get_double());
}

std::string flag_of(pbf_reader entry) {
  std::string name, value;
  while (entry.next()) {
    if (entry.tag() == kMapKey) {
      name = entry.get_string();
    } else {
      value = value_of(entry.get_message());
    }
  }
  return absl::StrCat("--", name, "=", value);
}

absl::Status read_build_options(pbf_reader build, CompileOptions& parsed) {
  while (build.next()) {
    if (build.tag() == kDeviceAssignment) {
      parsed.device_assignment = build.get_string();
    } else if (build.tag() != kReplicas) {
      build.skip();
    } else if (build.get_int64() > 1) {
      return absl::UnimplementedError("weft does not support replicas; use pmap or shard_map");
    }
  }
  for (pbf_reader assignment(parsed.device_assignment); assignment.next(kComputationDevices);) {
    for (pbf_reader computation = assignment.get_message(); computation.next(kReplicaDeviceIds);) {
      for (const int64_t id : computation.get_packed_int64()) parsed.devices.push_back(id);
    }
  }
  return absl::OkStatus();
}

}  // namespace

absl::StatusOr<CompileOptions> CompileOptions::parse(std::string_view proto,
                                                     const Options& defaults) {
  CompileOptions parsed{defaults};
  std::vector<std::string> flags;
  for (pbf_reader message(proto.data(), proto.size()); message.next();) {
    if (message.tag() == kBuildOptions) {
      WEFT_RETURN_IF_ERROR(read_build_options(message.get_message(), parsed));
    } else if (message.tag() == kOverrides) {
      flags.push_back(flag_of(message.get_message()));
    } else {
      message.skip();
    }
  }
  std::erase_if(flags, [](const std::string& flag) { return flag.starts_with("--xla_"); });
  std::vector<Flag> known = option_flags(parsed.options);
  known.push_back({"explain", &parsed.explain});
  const absl::Status status = parse_flags(known, flags).status();
  if (!status.ok()) return invalid("compiler_options: ", status.message());
  if (parsed.options.devices != defaults.devices)
    return invalid("compiler_options cannot change the devices; put --devices in WEFT_FLAGS");
  if (parsed.devices.empty()) parsed.devices = {0};
  return parsed;
}

}  // namespace weft::pjrt
