#include "weft/backends/cpu/cpu_backend.h"

#include "llvm/TargetParser/Host.h"

#include "weft/backends/cpu/autotune.h"
#include "weft/backends/cpu/program_builder.h"
#include "weft/backends/steps/pipeline.h"
#include "weft/runtime/status.h"

namespace weft {
namespace {

absl::StatusOr<GeneratedCode> generate_native_code(const Target& target, const Options& options,
                                                   DefineFunctions functions) {
  CodeGenerator generator(options);
  WEFT_RETURN_IF_ERROR(generator.define(
      mlir::ModuleOp::create(mlir::UnknownLoc::get(&generator.context())), functions));
  WEFT_RETURN_IF_ERROR(
      generator.translate({llvm::sys::getProcessTriple(), target.cpu, target.features}));
  WEFT_RETURN_IF_ERROR(generator.optimize());
  return generator.emit_object();
}

class CpuBackend final : public ProgramBackend {
 public:
  explicit CpuBackend(ControlFlow control_flow) : control_flow_(control_flow) {}

  absl::StatusOr<Program> generate(mlir::ModuleOp module, const Options& options,
                                   Dump& dump) const override {
    WEFT_ASSIGN_OR_RETURN(Target target, Target::named(options.target));
    target.has_explicit_vectors = options.vectorize == "explicit";
    WEFT_RETURN_IF_ERROR(optimize_graph(module, options, dump));
    if (options.opt == "autotune" && !options.onednn) {
      WEFT_ASSIGN_OR_RETURN(const std::string timings, autotune_matmuls(module, *this, options));
      WEFT_RETURN_IF_ERROR(dump.write("autotune.txt", timings));
    }
    WEFT_ASSIGN_OR_RETURN(const KernelSchedule schedule, schedule_kernels(module, options, dump));
    WEFT_ASSIGN_OR_RETURN(ProgramOutline outline, outline_program(schedule.main, schedule.buffers,
                                                                  control_flow_, target, options));
    WEFT_ASSIGN_OR_RETURN(
        Program program,
        generate_objects(schedule, std::move(outline),
                         std::bind_front(generate_native_code, target, options), dump));
    program.target = target.cpu;
    program.features = target.required_features();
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
