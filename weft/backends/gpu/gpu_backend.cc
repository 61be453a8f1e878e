#include "weft/backends/gpu/gpu_backend.h"

#include "absl/strings/str_join.h"
#include "llvm/TargetParser/Host.h"

#include "weft/backends/cpu/processor.h"
#include "weft/backends/gpu/attention_plan.h"
#include "weft/backends/gpu/device_code.h"
#include "weft/backends/gpu/kernel_plan.h"
#include "weft/backends/gpu/program_builder.h"
#include "weft/backends/steps/generate.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/client/client.h"
#include "weft/runtime/gpu/gpu.h"

namespace weft::gpu {
namespace {

bool names_target(const Options& options) {
  return !options.target.empty() && options.target != "native";
}

class GpuBackend : public ProgramBackend {
 public:
  Target target() const final {
    return {
        .accepts = suits_tensor_cores,
        .tile_bytes = 64 << 10,  // In a block's shared memory.
        .min_parallel_tiles = 64,
        .grid =
            Target::Grid{.blocks = 1024, .threads = 1 << 18, .multiprocessors = kMultiprocessors},
        .has_expensive_launches = true,
        .has_vector_sort = false,
        .sums_narrow_floats_across_devices = true,
        .matmuls = {.use_library = true, .convert_operands = true, .pack_operands = false}};
  }

 protected:
  absl::StatusOr<Program> generate_program(
      mlir::ModuleOp module, const Options& options, int objects, Dump& dump, KernelWorks& works,
      llvm::function_ref<absl::StatusOr<GeneratedCode>(DefineFunctions)> generate_code) const {
    const PassRunner passes = dump.runner(options, target());
    WEFT_RETURN_IF_ERROR(passes.run(module, Phase::optimize));
    WEFT_ASSIGN_OR_RETURN(const KernelSchedule schedule, schedule_kernels(module, passes));
    WEFT_ASSIGN_OR_RETURN(ProgramOutline outline,
                          outline_program(schedule.main, schedule.buffers, options, works));
    return generate_objects(schedule, std::move(outline), objects, generate_code, dump);
  }
};

class PtxBackend final : public GpuBackend {
 public:
  absl::StatusOr<Program> generate(mlir::ModuleOp module, const Options& options, int objects,
                                   Dump& dump) const override {
    // The driver compiles PTX for the GPU that it has, so the first serves all later ones.
    const std::string architecture =
        names_target(options) ? options.target : kArchitectures[0].name;
    const auto names = llvm::map_to_vector(kArchitectures, std::mem_fn(&Architecture::name));
    if (!llvm::is_contained(names, architecture)) {
      return invalid("with --runtime=gpu, --target takes one of ", absl::StrJoin(names, ", "),
                     ", not '", architecture,
                     "'; without it, the code runs on all of them and on later GPUs");
    }
    KernelWorks works;
    WEFT_ASSIGN_OR_RETURN(Program program,
                          generate_program(module, options, objects, dump, works,
                                           std::bind_front(generate_ptx, architecture, options)));
    if (dump.is_on()) WEFT_RETURN_IF_ERROR(dump.write("estimate.txt", estimate(program, works)));
    program.target = architecture;
    return program;
  }

  absl::StatusOr<std::shared_ptr<Executable>> compile(mlir::ModuleOp module, const Options& options,
                                                      Dump& dump) const override {
    const absl::StatusOr<Gpu*> gpu = Client::of_process().gpu("gpu");
    // With no GPU, say so before the work. A dump is worth having even then.
    if (!gpu.ok() && !dump.is_on()) return gpu.status();
    Options own = options;
    for (const auto& [name, shared_bytes] : kArchitectures) {
      if (gpu.ok() && !names_target(options) &&
          name == absl::StrCat("sm_", (*gpu)->compute_capability()))
        own.target = name;
    }
    return ProgramBackend::compile(module, own, dump);
  }
};

class SimulatedBackend final : public GpuBackend {
 public:
  absl::StatusOr<Program> generate(mlir::ModuleOp module, const Options& options, int objects,
                                   Dump& dump) const override {
    WEFT_ASSIGN_OR_RETURN(const Processor processor, Processor::named(options.target));
    const Machine host{llvm::sys::getProcessTriple(), processor.cpu, processor.features};
    KernelWorks works;
    WEFT_ASSIGN_OR_RETURN(
        Program program, generate_program(module, options, objects, dump, works,
                                          std::bind_front(generate_simulated_code, host, options)));
    program.target = processor.cpu;
    program.features = processor.required_features();
    return program;
  }
};

}  // namespace

std::unique_ptr<Backend> make_backend() { return std::make_unique<PtxBackend>(); }
std::unique_ptr<Backend> make_simulated_backend() { return std::make_unique<SimulatedBackend>(); }

}  // namespace weft::gpu
