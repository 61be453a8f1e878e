// Modules, and launches within CUDA's limits.

#include <elf.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "weft/runtime/base/fork.h"
#include "weft/runtime/cpu/imports.h"
#include "weft/runtime/gpu/kernel_abi.h"
#include "weft/runtime/gpu/sim/fragments.h"
#include "weft/runtime/gpu/sim/state.h"
#include "weft/runtime/gpu/sim/threads.h"

namespace weft::gpu {

struct cuda::Function : std::enable_shared_from_this<Function> {
  Function(Context* context, std::string name, sim::Kernel* kernel)
      : context(context), name(std::move(name)), kernel(kernel) {}

  Context* context;
  std::string name;
  sim::Kernel* kernel;
  int64_t max_shared_bytes = kDefaultSharedBytes;
};

struct cuda::Module {
  ObjectCode code;
  std::map<std::string, std::shared_ptr<Function>, std::less<>> functions;
};

namespace sim {
namespace {

struct DefinedKernels {
  Mutex mutex;
  std::map<std::string, Kernel*> by_name;
};

DefinedKernels& defined_kernels() {
  static auto& kernels = *new DefinedKernels;
  return kernels;
}

const SymbolTable& imports() {
  static const SymbolTable& imports = *[] {
    auto* table = new SymbolTable(runtime_imports());
    const auto add = [&](const char* name, auto* function) {
      (*table)[name] = reinterpret_cast<void*>(function);
    };
    add(kThreadIdImport, thread_id);
    add(kBlockIdImport, block_id);
    add(kSharedMemoryImport, shared_memory);
    add(kBarrierImport, barrier);
    add(kShuffleImport, shuffle_xor);
    add(kMmaImport, mma);
    add(kLoadMatricesImport, load_matrices);
    add(kCopyAsyncImport, copy_async);
    add(kAwaitCopiesImport, await_copies);
    add(kExp2Import, approximate_exp2);
    add(kToTf32Import, round_to_tf32);
    add(kAccessImport, access);
    add(kSetConditionalImport, set_conditional);
    return table;
  }();
  return imports;
}

// The driver's call has no length, so it comes from the header: the table of sections is last.
std::string elf_object_at(const char* image) {
  Elf64_Ehdr header;
  std::memcpy(&header, image, sizeof header);
  return {image, header.e_shoff + header.e_shnum * sizeof(Elf64_Shdr)};
}

// Empty if the launch is within the limits.
std::string broken_limit(const cuda::Function& function, const Grid& grid, size_t parameter_bytes) {
  if (grid.blocks < 1 || grid.blocks > std::numeric_limits<int32_t>::max()) {
    return absl::StrCat("a grid of ", grid.blocks, " blocks");
  }
  if (grid.threads < 1 || grid.threads > kMaxBlockThreads) {
    return absl::StrCat("a block of ", grid.threads, " threads");
  }
  if (grid.shared_bytes > function.max_shared_bytes) {
    return absl::StrCat(grid.shared_bytes, " bytes of shared memory, with ",
                        function.max_shared_bytes, " granted,");
  }
  if (parameter_bytes > kMaxSlots * sizeof(Address)) {
    return absl::StrCat(parameter_bytes, " bytes of parameters");
  }
  return "";
}

}  // namespace

void define_kernel(const std::string& name, Kernel* kernel) {
  const std::lock_guard lock(defined_kernels().mutex);
  defined_kernels().by_name[name] = kernel;
}

Result api::module_load(Module** loaded, const void* image, unsigned, JitOption*, void**) {
  return in_context([&](Context& context) {
    const auto* text = static_cast<const char*>(image);
    auto module = std::make_unique<Module>();
    const auto add = [&](const std::string& name, Kernel* kernel) {
      module->functions[name] = std::make_shared<Function>(&context, name, kernel);
    };
    if (std::strcmp(text, kDefinedKernels) == 0) {
      const std::lock_guard lock(defined_kernels().mutex);
      for (const auto& [name, kernel] : defined_kernels().by_name) add(name, kernel);
    } else if (std::strncmp(text, ELFMAG, SELFMAG) == 0) {
      const std::string objects[] = {elf_object_at(text)};
      absl::StatusOr<ObjectCode> code = ObjectCode::load(objects, imports());
      if (!code.ok()) return refuse(Result::invalid_image, std::string(code.status().message()));
      module->code = *std::move(code);
      for (const auto& [name, function] : module->code.functions()) {
        add(name, reinterpret_cast<Kernel*>(function.address));
      }
    } else {
      return refuse(Result::invalid_image, "the code was not compiled for gpu-sim");
    }
    *loaded = module.release();
    return Result::success;
  });
}

Result api::module_unload(Module* module) {
  delete module;
  return Result::success;
}

Result api::module_get_function(Function** function, Module* module, const char* name) {
  return in_context([&](Context&) {
    const auto found = module->functions.find(name);
    if (found == module->functions.end()) return refuse(Result::not_found, "no such kernel");
    *function = found->second.get();
    return Result::success;
  });
}

Result api::function_set_attribute(Function* function, FunctionAttribute, int value) {
  return in_context([&](Context&) {
    if (value > kPortableSharedBytes)
      return refuse(Result::invalid_value, "too much shared memory");
    function->max_shared_bytes = value;
    return Result::success;
  });
}

Result api::launch_kernel(Function* function, unsigned grid_x, unsigned grid_y, unsigned grid_z,
                          unsigned block_x, unsigned block_y, unsigned block_z,
                          unsigned shared_bytes, Stream* stream, void** parameters, void** extra) {
  return on_stream(stream, [&](Context& context) {
    if (function->context != &context) {
      return refuse(Result::invalid_handle, "the kernel was loaded into another context");
    }
    // A host function does not tell the sizes of its parameters, as PTX does.
    if (parameters != nullptr || extra == nullptr ||
        std::ranges::count(std::array{grid_y, grid_z, block_y, block_z}, 1) != 4) {
      return refuse(Result::not_supported, "the launch does not follow kernel_abi.h");
    }
    const Address* slots = nullptr;
    size_t bytes = 0;
    for (; reinterpret_cast<uintptr_t>(extra[0]) != kLaunchEnd; extra += 2) {
      const auto key = reinterpret_cast<uintptr_t>(extra[0]);
      if (key == kLaunchParameters) slots = static_cast<const Address*>(extra[1]);
      if (key == kLaunchParameterBytes) bytes = *static_cast<const size_t*>(extra[1]);
    }
    const Grid grid{context.ordinal, grid_x, block_x, shared_bytes};
    if (const std::string limit = broken_limit(*function, grid, bytes); !limit.empty()) {
      return refuse(Result::invalid_value, limit + " is beyond CUDA's limits");
    }
    const size_t count = bytes / sizeof(Address);
    const auto run = [&context, grid, weak = function->weak_from_this(),
                      copied = std::vector(slots, slots + count)] {
      const std::shared_ptr<Function> function = weak.lock();
      if (!function) return refuse(Result::launch_failed, "a kernel was unloaded before it ran");
      ++context.counters.kernels_run;
      const Result result = run_grid(function->kernel, grid, copied.data());
      if (result == Result::success) return result;
      return refuse(result, absl::StrCat("in the kernel ", function->name, ", ", last_refusal()));
    };
    return submit(*stream, run, &Counters::launches);
  });
}

}  // namespace sim
}  // namespace weft::gpu
