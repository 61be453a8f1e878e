#include "python/plugin/api.h"

#include <algorithm>

#include "python/plugin/host.h"

namespace weft::pjrt {
namespace {

void define_errors(PJRT_Api& api) {
  api.PJRT_Error_Destroy = [](PJRT_Error_Destroy_Args* args) { delete args->error; };
  api.PJRT_Error_Message = [](PJRT_Error_Message_Args* args) {
    lend(args->message, args->message_size, args->error->status.message());
  };
  define(api.PJRT_Error_GetCode,
         [](auto& args) { args.code = static_cast<PJRT_Error_Code>(args.error->status.code()); });
}

void define_events(PJRT_Api& api) {
  define(api.PJRT_Event_Destroy, [](auto& args) { delete args.event; });
  define(api.PJRT_Event_IsReady, [](auto& args) { args.is_ready = true; });
  define(api.PJRT_Event_Error, [](auto& args) { return args.event->status; });
  define(api.PJRT_Event_Await, [](auto& args) { return args.event->status; });
  define(api.PJRT_Event_OnReady,
         [](auto& args) { args.callback(to_error(args.event->status), args.user_arg); });
}

// JAX writes its programs for this version of StableHLO. Since JAX also reads them, it is its own.
void give_attributes(PJRT_Plugin_Attributes_Args& args) {
  constexpr std::string_view kName = "stablehlo_current_version";
  static const PJRT_NamedValue version = {.struct_size = PJRT_NamedValue_STRUCT_SIZE,
                                          .name = kName.data(),
                                          .name_size = kName.size(),
                                          .type = PJRT_NamedValue_kInt64List,
                                          .int64_array_value = host().stablehlo_version,
                                          .value_size = std::size(host().stablehlo_version)};
  args.attributes = &version;
  args.num_attributes = 1;
}

PJRT_Api make_api() {
  PJRT_Api api = {
      .struct_size = PJRT_Api_STRUCT_SIZE,
      .pjrt_api_version = {PJRT_Api_Version_STRUCT_SIZE, nullptr, PJRT_API_MAJOR, PJRT_API_MINOR}};
  // Every entry takes one pointer, and JAX calls some without looking whether they are there.
  using Entry = PJRT_Error*(void*);
  Entry* const unimplemented = [](void*) {
    return to_error(absl::UnimplementedError("weft's plug-in lacks this part of PJRT"));
  };
  std::fill(reinterpret_cast<Entry**>(&api.PJRT_Error_Destroy), reinterpret_cast<Entry**>(&api + 1),
            unimplemented);
  define(api.PJRT_Plugin_Initialize, [](auto&) {});
  define(api.PJRT_Plugin_Attributes, [](auto& args) { give_attributes(args); });
  define_errors(api);
  define_events(api);
  define_client(api);
  define_buffers(api);
  define_executables(api);
  return api;
}

}  // namespace

absl::Status current_failure() {
  try {
    throw;
  } catch (const std::bad_alloc&) {
    return absl::ResourceExhaustedError("out of memory");
  } catch (const std::exception& error) {
    return absl::InternalError(error.what());
  }
}

extern "C" const PJRT_Api* GetPjrtApi() {
  static const PJRT_Api api = make_api();
  return &api;
}

}  // namespace weft::pjrt
