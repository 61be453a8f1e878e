// PJRT's entries for executables, over JaxProgram.

#include "python/plugin/program.h"

#include "weft/runtime/base/status.h"
#include "weft/runtime/client/client.h"

// A program, with the answers to PJRT's questions in the form that it wants them.
struct PJRT_Executable {
  std::shared_ptr<const weft::pjrt::JaxProgram> program;
  std::string compile_options, device_assignment;
  std::vector<PJRT_Buffer_Type> types;
  std::vector<int64_t> dims;
  std::vector<size_t> ranks, memory_kind_sizes;
  std::vector<const char*> memory_kinds;
};

struct PJRT_LoadedExecutable : PJRT_Executable {
  std::atomic<bool> is_deleted = false;
};

namespace weft::pjrt {
namespace {

absl::Status compile(PJRT_Client_Compile_Args& args) {
  auto loaded = std::make_unique<PJRT_LoadedExecutable>();
  loaded->compile_options.assign(args.compile_options, args.compile_options_size);
  WEFT_ASSIGN_OR_RETURN(const CompileOptions options,
                        CompileOptions::parse(loaded->compile_options, args.client->options));
  loaded->device_assignment = options.device_assignment;
  WEFT_ASSIGN_OR_RETURN(
      loaded->program,
      JaxProgram::compile(*args.client, {args.program->code, args.program->code_size}, options));
  for (const Placement& result : loaded->program->placements.results) {
    const ArrayType type = result.share_type();
    loaded->types.push_back(to_pjrt(type.dtype));
    llvm::append_range(loaded->dims, type.shape);
    loaded->ranks.push_back(type.shape.size());
    lend(loaded->memory_kinds.emplace_back(), loaded->memory_kind_sizes.emplace_back(),
         kMemoryKind);
  }
  args.executable = loaded.release();
  return absl::OkStatus();
}

// JAX asks first for the size, and then for the text.
absl::Status describe_shardings(PJRT_Executable_OptimizedProgram_Args& args) {
  const JaxProgram& program = *args.executable->program;
  if (program.devices.size() == 1)
    return absl::UnimplementedError("weft writes its IR to the folder that --dump_to names");
  const std::string text = program.placements.to_mlir();
  lend(args.program->format, args.program->format_size, std::string_view("mlir"));
  if (args.program->code != nullptr) text.copy(args.program->code, args.program->code_size);
  args.program->code_size = text.size();
  return absl::OkStatus();
}

int64_t code_bytes(const Executable& executable) {
  int64_t bytes = 0;
  if (const Program* program = program_of(executable)) {
    for (const std::string& object : program->objects) bytes += object.size();
  }
  return bytes;
}

void count_memory(PJRT_Executable_GetCompiledMemoryStats_Args& args) {
  const JaxProgram& program = *args.executable->program;
  const std::shared_ptr<Executable> executable = program.executable();
  args = {.struct_size = args.struct_size,
          .extension_start = args.extension_start,
          .executable = args.executable,
          .generated_code_size_in_bytes = code_bytes(*executable),
          .temp_size_in_bytes = executable->stats().temp_bytes};
  for (const Placement& argument : program.placements.arguments)
    args.argument_size_in_bytes += argument.share_type().byte_size();
  for (auto [result, where] :
       llvm::zip(program.placements.results, executable->signature().results)) {
    args.output_size_in_bytes += result.share_type().byte_size();
    if (where.argument) args.alias_size_in_bytes += result.share_type().byte_size();
  }
  args.peak_memory_in_bytes = args.total_size_in_bytes =
      args.argument_size_in_bytes + args.output_size_in_bytes - args.alias_size_in_bytes +
      args.temp_size_in_bytes;
}

void define_properties(PJRT_Api& api) {
  define(api.PJRT_Executable_Name, [](auto& args) {
    lend(args.executable_name, args.executable_name_size, args.executable->program->name);
  });
  define(api.PJRT_Executable_NumReplicas, [](auto& args) { args.num_replicas = 1; });
  define(api.PJRT_Executable_NumPartitions,
         [](auto& args) { args.num_partitions = args.executable->program->devices.size(); });
  define(api.PJRT_Executable_NumOutputs,
         [](auto& args) { args.num_outputs = args.executable->types.size(); });
  define(api.PJRT_Executable_OutputElementTypes, [](auto& args) {
    lend(args.output_types, args.num_output_types, args.executable->types);
  });
  define(api.PJRT_Executable_OutputDimensions, [](auto& args) {
    args.dims = args.executable->dims.data();
    lend(args.dim_sizes, args.num_outputs, args.executable->ranks);
  });
  define(api.PJRT_Executable_OutputMemoryKinds, [](auto& args) {
    args.memory_kinds = args.executable->memory_kinds.data();
    lend(args.memory_kind_sizes, args.num_outputs, args.executable->memory_kind_sizes);
  });
  define(api.PJRT_Executable_SizeOfGeneratedCodeInBytes, [](auto& args) {
    args.size_in_bytes = code_bytes(*args.executable->program->executable());
  });
  define(api.PJRT_Executable_GetCompiledMemoryStats, [](auto& args) { count_memory(args); });
  define(api.PJRT_Executable_OptimizedProgram, [](auto& args) { return describe_shardings(args); });
  define(api.PJRT_Executable_GetCompileOptions, [](auto& args) {
    lend(args.serialized_bytes, args.serialized_bytes_size, args.executable->compile_options);
    args.serialized_compile_options_deleter = [](PJRT_SerializedCompileOptions*) {};
  });
}

}  // namespace

void define_executables(PJRT_Api& api) {
  define(api.PJRT_Client_Compile, [](auto& args) { return compile(args); });
  define(api.PJRT_Executable_Destroy, [](auto& args) { delete args.executable; });
  define(api.PJRT_LoadedExecutable_Destroy, [](auto& args) { delete args.executable; });
  define(api.PJRT_LoadedExecutable_Delete, [](auto& args) { args.executable->is_deleted = true; });
  define(api.PJRT_LoadedExecutable_IsDeleted,
         [](auto& args) { args.is_deleted = args.executable->is_deleted; });
  define(api.PJRT_LoadedExecutable_GetExecutable,
         [](auto& args) { args.executable = new PJRT_Executable(*args.loaded_executable); });
  define(api.PJRT_LoadedExecutable_AddressableDevices, [](auto& args) {
    lend(args.addressable_devices, args.num_addressable_devices, args.executable->program->devices);
  });
  define(api.PJRT_LoadedExecutable_GetDeviceAssignment, [](auto& args) {
    lend(args.serialized_bytes, args.serialized_bytes_size, args.executable->device_assignment);
    args.serialized_device_assignment_deleter = [](PJRT_DeviceAssignmentSerialized*) {};
  });
  define(api.PJRT_LoadedExecutable_Execute,
         [](auto& args) { return args.executable->program->execute(args); });
  define_properties(api);
}

}  // namespace weft::pjrt
