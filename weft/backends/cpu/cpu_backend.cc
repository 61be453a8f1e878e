#include "weft/backends/cpu/cpu_backend.h"

#include "llvm/TargetParser/Host.h"

#include "weft/backends/cpu/attention.h"
#include "weft/backends/cpu/autotune.h"
#include "weft/backends/cpu/program_builder.h"
#include "weft/backends/cpu/running_total.h"
#include "weft/backends/steps/generate.h"
#include "weft/runtime/base/status.h"
#include "weft/runtime/calls/onednn.h"

namespace weft {
namespace {

absl::StatusOr<GeneratedCode> generate_native_code(const Processor& processor,
                                                   const Options& options,
                                                   DefineFunctions functions) {
  CodeGenerator generator(options);
  WEFT_RETURN_IF_ERROR(generator.define(
      mlir::ModuleOp::create(mlir::UnknownLoc::get(&generator.context())), functions));
  WEFT_RETURN_IF_ERROR(
      generator.translate({llvm::sys::getProcessTriple(), processor.cpu, processor.features}));
  WEFT_RETURN_IF_ERROR(generator.optimize());
  return generator.emit_object();
}

class CpuBackend final : public ProgramBackend {
 public:
  explicit CpuBackend(ControlFlow control_flow) : control_flow_(control_flow) {}

  Target target() const override {
    return {.accepts = [](mlir::Operation* op) {
      return is_running_total(op) || suits_attention_kernel(op);
    }};
  }

  absl::StatusOr<Program> generate(mlir::ModuleOp module, const Options& options, int objects,
                                   Dump& dump) const override {
    WEFT_ASSIGN_OR_RETURN(Processor processor, Processor::named(options.target));
    processor.has_explicit_vectors = options.vectorize == "explicit";
    Target described = target();
    // AMX is reached through oneDNN, where that is installed. A file for other machines does
    // without.
    described.matmuls.narrow_in_library =
        options.fusion && processor.has("avx512bf16") &&
        (options.onednn ||
         (options.target.empty() && processor.has("amx-bf16") && load_matmul_library().ok()));
    const PassRunner passes = dump.runner(options, described);
    WEFT_RETURN_IF_ERROR(passes.run(module, Phase::optimize));
    if (options.opt == "autotune" && !options.onednn) {
      WEFT_ASSIGN_OR_RETURN(const std::string timings, autotune_matmuls(module, *this, options));
      WEFT_RETURN_IF_ERROR(dump.write("autotune.txt", timings));
    }
    WEFT_ASSIGN_OR_RETURN(const KernelSchedule schedule, schedule_kernels(module, passes));
    WEFT_ASSIGN_OR_RETURN(
        ProgramOutline outline,
        outline_program(schedule.main, schedule.buffers, control_flow_, processor, options));
    WEFT_ASSIGN_OR_RETURN(
        Program program,
        generate_objects(schedule, std::move(outline), objects,
                         std::bind_front(generate_native_code, processor, options), dump));
    program.target = processor.cpu;
    program.features = processor.required_features();
    return program;
  }

 private:
  ControlFlow control_flow_;
};

}  // namespace

std::unique_ptr<Backend> make_thunk_backend() {
  return std::make_unique<CpuBackend>(ControlFlow::interpreted);
}
std::unique_ptr<Backend> make_compiled_backend() {
  return std::make_unique<CpuBackend>(ControlFlow::native);
}

}  // namespace weft
